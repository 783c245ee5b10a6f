"""The cached stages that precede center placement: encode, scale, reduce, expand."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from rbfkit.components.contracts import Reducer
from rbfkit.dataset.dataset import Dataset
from rbfkit.network.network import ReducerStep, build_reducer_steps
from rbfkit.numerics.arrays import Array, Matrix, iter_slices, sample_rows, to_dense
from rbfkit.numerics.steps import Gather, Interpolate, Step, apply_steps
from rbfkit.preprocessing.encoders.assignment import assign_encoders
from rbfkit.preprocessing.encoders.base import FitInput
from rbfkit.preprocessing.encoders.numeric import compute_clipping_bounds
from rbfkit.preprocessing.metadata import FeatureKind, FeatureMetadata
from rbfkit.preprocessing.pipeline import TableEncoder
from rbfkit.preprocessing.transforms import SCALERS
from rbfkit.preprocessing.transforms.extrapolation import fit_extrapolation
from rbfkit.preprocessing.transforms.logarithm import fit_logarithm
from rbfkit.preprocessing.transforms.ramps import fit_expansion
from rbfkit.registry.checked_calls import call_component, fit_component, make_component_error
from rbfkit.training.context import FitContext, exclude_from_seed
from rbfkit.training.spec import NetworkSpec

MAX_QUANTILE_ROWS, BLOCK_ROWS = 100_000, 4096
ENCODER_SETTINGS = {
    "clip",
    "max_categories",
    "min_category_rows",
    "many_levels",
    "expand",
    "link",
    "encoders",
}


@dataclass(frozen=True)
class TransformedData:
    """The rows of a `FitContext` after some stage, with the steps that produced them."""

    key: str  # the cache key of that stage, which also seeds later stages
    matrices: tuple[Matrix, ...]  # the training rows, then any held-out rows
    encoder: TableEncoder
    encoded_train: Matrix  # the training rows after the encoder alone
    steps: tuple[Step, ...] = ()

    @property
    def train(self) -> Matrix:
        return self.matrices[0]

    def with_step(self, step: Step, key: str) -> TransformedData:
        return replace(self, key=key, matrices=tuple(map(step, self.matrices)), steps=(*self.steps, step))

    def with_steps_blockwise(self, steps: tuple[Step, ...], key: str) -> TransformedData:
        """Apply `steps` in blocks of rows, so that wide intermediate results are never materialized."""

        def transform(X: Matrix) -> Matrix:
            result = np.empty((X.shape[0], apply_steps(steps, X[:1]).shape[1]))
            for block in iter_slices(len(result), BLOCK_ROWS):
                result[block] = to_dense(apply_steps(steps, X[block]))
            return result

        matrices = tuple(map(transform, self.matrices))
        return replace(self, key=key, matrices=matrices, steps=(*self.steps, *steps))


def fit_reducers(spec: NetworkSpec, context: FitContext, replica: int) -> TransformedData:
    """Return the rows after encoding, scaling, the feature subset of this `replica`, and the reducers."""
    rows = encode_and_scale(spec, context)
    if spec.seed or replica:
        rows = replace(rows, key=f"{rows.key}/seed {spec.seed} {replica}")
    if spec.ensemble_features < 1:
        key, feature_count = f"{rows.key}/subset {spec.ensemble_features}", rows.train.shape[1]
        subset_size = max(1, round(spec.ensemble_features * feature_count))
        subset = context.make_rng(key).choice(feature_count, subset_size, replace=False)
        rows = rows.with_step(Gather(np.sort(subset)), key)
    for reducer in spec.reducers:
        key = f"{rows.key}/{reducer.model_dump_json()}"
        rows = context.run_cached(key, partial(_fit_reducer, reducer, spec, rows, context, key))
    return rows


def get_expansion(
    spec: NetworkSpec, rows: TransformedData, context: FitContext
) -> tuple[tuple[Step, ...], FeatureMetadata]:
    """Return the steps that `expand` adds, if any, and the metadata of the resulting features."""
    metadata = rows.encoder.metadata.propagate(rows.steps, rows.train.shape[1])
    if not spec.expand:
        return (), metadata
    sample = sample_rows(len(context.train), MAX_QUANTILE_ROWS, context.make_rng("expand"))

    def expand() -> tuple[tuple[Step, ...], FeatureMetadata]:
        X = to_dense(rows.train[sample])
        steps, expanded = fit_expansion(X, metadata, spec.ramps)
        return (fit_extrapolation(steps, X),) if context.train.task.kind == "regression" else steps, expanded

    return context.run_cached(f"{rows.key}/expansion {spec.ramps}", expand)


def encode_and_scale(spec: NetworkSpec, context: FitContext) -> TransformedData:
    # The encoder's settings do not seed later stages, so that `clip: false` changes nothing else.
    settings_key = exclude_from_seed(spec.model_dump_json(include=ENCODER_SETTINGS))
    key = f"{spec.scale}{settings_key}"

    def scale() -> TransformedData:
        rows = context.run_cached(f"encode {settings_key}", lambda: _encode_rows(spec, context))
        continuous_count = rows.encoder.continuous_count
        if spec.link == "log":
            is_value = rows.encoder.feature_kinds == FeatureKind.VALUE
            logarithm = fit_logarithm(rows.train, is_value, context.encode_targets("log").targets)
            rows = rows.with_step(logarithm, key) if logarithm else rows
        step = SCALERS[spec.scale](rows.train, continuous_count) if continuous_count else None
        if isinstance(step, Interpolate) and context.train.task.kind == "regression":
            step = fit_extrapolation((step,), to_dense(rows.train))
        return rows.with_step(step, key) if step else replace(rows, key=key)

    return context.run_cached(key, scale)


def build_fit_input(spec: NetworkSpec, train: Dataset, bounds: Array, rng: Generator) -> FitInput:
    settings = spec.max_categories, spec.min_category_rows, spec.many_levels, spec.expand
    return FitInput(train, bounds, rng, *settings, assign_encoders(spec.encoders, train.features))


def _encode_rows(spec: NetworkSpec, context: FitContext) -> TransformedData:
    bounds = _get_clipping_bounds(spec, context)
    data = replace(
        build_fit_input(spec, context.train, bounds, context.make_rng("codes")), run_cached=context.run_cached
    )
    encoder = TableEncoder.fit(data)
    X = encoder.encode_training_rows(replace(data, rng=context.make_rng("encode")))
    if not context.test:
        return TransformedData("", (X,), encoder, X)
    # Clip held-out rows to the refit's bounds too. Otherwise one outlier would decide the ranking of trials.
    test_bounds = _get_clipping_bounds(spec, context.parent or context).clip(*bounds)
    test_X = encoder.replace_numeric(bounds=test_bounds)(context.test.features)
    return TransformedData("", (X, test_X), encoder, X)


def _get_clipping_bounds(spec: NetworkSpec, context: FitContext) -> Array:
    key = f"bounds {spec.clip}"
    return context.run_cached(key, lambda: compute_clipping_bounds(context.train.features, spec.clip))


def _fit_reducer(
    reducer: Reducer, spec: NetworkSpec, rows: TransformedData, context: FitContext, key: str
) -> TransformedData:
    shared = call_component(reducer, reducer.shared)
    if type(shared) is not type(reducer):
        raise make_component_error(reducer, "must return a reducer of its own class from `shared`")
    fit_key = f"{rows.key}/fit {shared.model_dump_json()}"
    X = rows.train if shared.sparse else to_dense(rows.train)
    Y = context.get_component_targets(shared, spec.link)
    rng = context.make_rng(fit_key)
    fitted = context.run_cached(fit_key, lambda: fit_component(shared, shared.fit, X, Y, rng))
    reduced = rows.with_step(ReducerStep(reducer, fitted), key)  # `ReducerStep` validates a plugin's output
    return replace(reduced, steps=(*rows.steps, *build_reducer_steps(reducer, fitted)))
