"""Contract checks for a component in a network that is fitted, refined, saved, loaded and pickled."""

import io
import pickle
from dataclasses import replace

import numpy as np

from rbfkit.components.contracts import Activation, Basis, Component, Encoder, Reducer
from rbfkit.data.features import Column, Features, TextColumn
from rbfkit.dataset.estimator_inputs import build_dataset, read_class_targets
from rbfkit.errors import RbfkitError
from rbfkit.network.model_file import read_model, serialize_model
from rbfkit.registry.loading import RegistryEntry
from rbfkit.registry.pickling import pickle_by_value
from rbfkit.registry.registry import Registry, load_builtin_registry
from rbfkit.testing.call_checks import check_calls, is_identical
from rbfkit.testing.sample_columns import get_sample_columns
from rbfkit.testing.sample_datasets import get_sample_datasets
from rbfkit.training.fitting import fit_fixed_spec
from rbfkit.training.spec import NetworkSpec


def _append_encoded_column(features: Features, encoder: Encoder) -> Features:
    """Return `features` with a column of the type that `encoder` reads, in which some values are missing."""
    column, values = Column("encoded"), get_sample_columns(encoder.reads)[0].values.copy()
    if encoder.reads == "strings":
        column, values = TextColumn("encoded").encode_strings(values.tolist())
    values[::10] = np.nan
    return Features(np.column_stack([features.values, values]), (*features.columns, column))


def check_in_network(component: Component) -> None:
    others = (entry for entry in load_builtin_registry().entries if entry.component is not type(component))
    registry = Registry((*others, RegistryEntry(type(component), "the check", "")))
    single_label, multi_label = get_sample_datasets()[:2]
    for sample, y in ((single_label, single_label.Y.argmax(axis=1)), (multi_label, multi_label.Y)):
        dataset = build_dataset(sample.X, y, read_class_targets)
        if isinstance(component, Activation) and component.task != dataset.task.name:
            continue
        refine = 5 if isinstance(component, Basis) and sample is single_label else 0
        if isinstance(component, Encoder):
            dataset = replace(dataset, features=_append_encoded_column(dataset.features, component))
            settings: dict[str, object] = {"encoders": {"encoded": component}}
        else:
            settings = {"reducers" if isinstance(component, Reducer) else component.kind: component}
        spec = NetworkSpec(hidden_nodes=6, refine=refine, **settings)
        with check_calls(component, f"in a network {sample.scenario}") as checker:
            model = fit_fixed_spec(spec, dataset, 0, 1)
            try:
                loaded = read_model(io.BytesIO(serialize_model(model)), "the saved model", registry)
            except RbfkitError as error:
                checker.require(False, f"its saved model fails to load: {error}")
            checker.require(
                is_identical(model.predict(dataset.features), loaded.predict(dataset.features)),
                "the saved model predicts differently. Keep all state in settings and the arrays of `fit`.",
            )
    with check_calls(component, "when sent to a worker") as checker:
        try:
            pickle_by_value(component)
        except (pickle.PicklingError, TypeError) as error:
            checker.require(False, f"{error}. Remove unpicklable objects, such as locks and open files.")
