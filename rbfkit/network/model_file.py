"""`model.rbf`: the fitted structure as JSON, with its arrays beside it. docs/formats.md describes it."""

from collections.abc import Mapping
from dataclasses import MISSING, Field, fields
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from pydantic import TypeAdapter

from rbfkit.components.contracts import HOOK_BY_KIND, Component
from rbfkit.data.features import TEXT_TYPES, Column, Dialect, Features
from rbfkit.dataset.prediction_columns import build_prediction_columns
from rbfkit.errors import RbfkitError, SettingError
from rbfkit.network.archive import pack_archive, unpack_archive
from rbfkit.network.compact_posterior import CompactPosterior
from rbfkit.network.composite import CompositeModel
from rbfkit.network.distribution import CategoryScales, PredictiveDistribution
from rbfkit.network.migration import derive_fields, migrate_encoder, migrate_version_1
from rbfkit.network.model import Model
from rbfkit.network.network import Network, NodeStatistics
from rbfkit.network.nodes import Nodes
from rbfkit.network.posterior import Posterior, ProcessPosterior, WeightPosterior
from rbfkit.network.random_effects import CategoryEffect, RangeEffect
from rbfkit.network.stored_keys import from_stored_keys, to_stored_keys
from rbfkit.network.sufficient_statistics import SufficientStatistics
from rbfkit.network.terms import LinearTerm, RadialTerm
from rbfkit.numerics.arrays import Array
from rbfkit.numerics.steps import Step
from rbfkit.preprocessing import transforms  # noqa: F401  # its modules may define steps
from rbfkit.preprocessing.encoders import ENCODER_TYPES
from rbfkit.preprocessing.pipeline import TableEncoder
from rbfkit.preprocessing.text.numbers import NumberExtractor
from rbfkit.preprocessing.text.vocabulary import Vocabulary
from rbfkit.registry.fields import ComponentField
from rbfkit.registry.registry import Registry, check_unique_name
from rbfkit.tasks.activation_layer import ActivationLayer
from rbfkit.tasks.multiclass import Multiclass
from rbfkit.tasks.multilabel import MultiLabel
from rbfkit.tasks.regression import LinkLayer, Regression
from rbfkit.version import __version__

FORMAT_NAME = "rbfkit-model"
FORMAT_VERSION = 3

# The names under which parts are stored. Parts without arrays are validated as they are read.
VALIDATED_PART_TYPES: dict[str, type] = {
    "column": Column,
    "dialect": Dialect,
    "single-label": Multiclass,
    "multi-label": MultiLabel,
    "regression": Regression,
}
PART_TYPES: dict[str, type] = VALIDATED_PART_TYPES | {
    "model": Model,
    "composite": CompositeModel,
    "network": Network,
    "table_encoder": TableEncoder,
    "vocabulary": Vocabulary,
    "number_extractor": NumberExtractor,
    "radial": RadialTerm,
    "linear": LinearTerm,
    "nodes": Nodes,
    "statistics": NodeStatistics,
    "memory": SufficientStatistics,
    "activation": ActivationLayer,
    "link": LinkLayer,
    "intervals": PredictiveDistribution,
    "category_effect": CategoryEffect,
    "range_effect": RangeEffect,
    "category_scales": CategoryScales,
    "posterior": Posterior,
    "compact_posterior": CompactPosterior,
    "process_posterior": ProcessPosterior,
    "weight_posterior": WeightPosterior,
}
COMPONENT_TYPES = {kind.kind: kind for kind in HOOK_BY_KIND}
VERBATIM_FIELDS = ("settings", "provenance")


def _get_part_types() -> dict[str, type]:
    parts: list[Any] = [*Step.__subclasses__(), *ENCODER_TYPES, *TEXT_TYPES]
    return {part.part_type: part for part in parts if hasattr(part, "part_type")} | PART_TYPES


def serialize_model(model: Model) -> bytes:
    type_names = {part: name for name, part in _get_part_types().items()}
    arrays: dict[str, Array] = {}
    paths_by_id: dict[int, str] = {}

    def serialize(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            path = paths_by_id.setdefault(id(value), path)  # an array that parts share is stored once
            arrays[path] = value
            return {"array": path}
        if isinstance(value, Component):
            check_unique_name(type(value))
            return {"component": value.kind, "settings": value.to_dict()}
        if isinstance(value, tuple):
            return [serialize(item, f"{path}/{index}") for index, item in enumerate(value)]
        if isinstance(value, Mapping):
            return {"arrays": {key: serialize(item, f"{path}/{key}") for key, item in value.items()}}
        if not (part_type := type_names.get(type(value))):
            return value
        stored_fields = (field for field in fields(value) if field.init and not _is_unset(value, field))
        attributes = {field.name: getattr(value, field.name) for field in stored_fields}
        return {"type": part_type} | {
            key: item if key in VERBATIM_FIELDS else serialize(item, f"{path}/{key}")
            for key, item in to_stored_keys(part_type, attributes).items()
        }

    header = {"format": FORMAT_NAME, "version": FORMAT_VERSION, "rbfkit": __version__}
    return pack_archive(header | {"model": serialize(model, "model")}, arrays)


def _is_unset(part: Any, field: Field[Any]) -> bool:
    """Return whether `field` is an optional array that is empty, which the file omits."""
    value = getattr(part, field.name)
    return field.default_factory is not MISSING and isinstance(value, np.ndarray) and not value.size


def load_model(path: Path, registry: Registry) -> Model:
    try:
        with path.open("rb") as file:
            return read_model(file, str(path), registry)
    except OSError as error:
        raise RbfkitError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_model(file: IO[bytes], source: str, registry: Registry) -> Model:
    try:
        header, arrays = unpack_archive(file)
        if header["format"] != FORMAT_NAME:
            raise ValueError(f"its format is {header['format']!r}; expected {FORMAT_NAME!r}")
        if (version := header["version"]) > FORMAT_VERSION:
            raise SettingError(
                f"its format is version {version}, newer than {FORMAT_VERSION}. Upgrade rbfkit."
            )
        for name, array in arrays.items():
            if array.dtype.kind == "U":  # an encoder's strings
                continue
            if (np.isinf(array) if name.endswith("/background") else ~np.isfinite(array)).any():
                raise ValueError(f"{name} is not finite")
        if version == 1:
            model = migrate_version_1(header, arrays, registry)
        else:
            model = _deserialize_part(header["model"], arrays, registry)
        _validate_model(model)
    except SettingError as error:
        raise RbfkitError(f"{source}: {error}") from error
    except Exception as error:  # a corrupt file can raise any exception type, in any library
        hint = "Copy it again, or fit it again."
        raise RbfkitError(f"{source} is not a valid rbfkit model ({str(error)[:200]}). {hint}") from error
    return model


def _deserialize_part(stored: Any, arrays: dict[str, Array], registry: Registry) -> Any:
    if isinstance(stored, list):
        return tuple(_deserialize_part(item, arrays, registry) for item in stored)
    if not isinstance(stored, dict):
        return stored
    if "array" in stored:
        return arrays[stored["array"]]
    if "arrays" in stored:
        return {key: _deserialize_part(item, arrays, registry) for key, item in stored["arrays"].items()}
    if "component" in stored:
        return ComponentField(COMPONENT_TYPES[stored["component"]]).build(stored["settings"], registry)
    part_type = stored["type"]
    items = {
        key: dict(item) if key in VERBATIM_FIELDS else _deserialize_part(item, arrays, registry)
        for key, item in stored.items()
        if key != "type"
    }
    if part_type == "encode":
        return migrate_encoder(items)
    attributes = from_stored_keys(part_type, items)
    if part_type in ("model", "network"):
        attributes = derive_fields(part_type, attributes["settings"]) | attributes
    if part_type in VALIDATED_PART_TYPES:
        return _get_validator(VALIDATED_PART_TYPES[part_type]).validate_python(attributes)
    return _get_part_types()[part_type](**attributes)


@cache
def _get_validator(part: type) -> TypeAdapter[Any]:
    return TypeAdapter(part)


def _validate_model(model: Model) -> None:
    """Raise an exception unless the parts have consistent shapes and can predict one row."""
    row = Features(
        np.array([[np.nan if c.kind == "text" else 0 for c in model.columns]], float), model.columns
    )
    if not model.task.columns or not isinstance(model.dialect, Dialect):
        raise ValueError("task.columns or dialect is missing")
    if model.background is None or not len(model.background):
        raise ValueError("background is empty")
    _check_shape("background", model.background, len(model.background), len(model.columns))
    if model.background_weights is not None:
        _check_shape("background_weights", model.background_weights, len(model.background))
        if not (model.background_weights > 0).all():
            raise ValueError("background_weights must be positive")
    if isinstance(model, CompositeModel):
        for part in model.submodels:
            _validate_model(part)
    elif model.is_shareable and len(model.networks) != 1:
        raise ValueError(f"a shareable model has {len(model.networks)} networks; expected 1")
    else:
        for index, network in enumerate(model.networks):
            _validate_network(network, f"networks[{index}]", model, row)
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        build_prediction_columns(model.task, model.predict(row))


def _validate_network(network: Network, name: str, model: Model, row: Features) -> None:
    output_count = len(model.task.output_names)
    node_count, feature_count = network.nodes.centers.shape
    if (width := network.preprocess(row).shape[1]) < feature_count:
        raise ValueError(f"{name} has {width} features; its centers need {feature_count}")
    _check_shape(f"{name}.bias", network.bias, output_count)
    _check_shape(f"{name}.weights", network.weights, sum(map(len, network.terms)), output_count)
    spread_shapes = (node_count, 1), (node_count, feature_count), (1, feature_count)
    for spreads in (layer.nodes.spreads for layer in network.layers):
        if spreads.shape not in spread_shapes or not (spreads > 0).all():
            raise ValueError(f"the spreads of {name} must be positive, with a shape in {spread_shapes}")
    statistics = network.node_statistics
    names = np.array(network.encoder.get_feature_names(model.columns))[statistics.feature_indices]
    for field, shape in {
        "mean": (node_count, len(names)),
        "deviation": (node_count, len(names)),
        "target_means": (node_count, output_count),
        "row_fractions": (node_count,),
        "feature_range": (2, len(names)),
        "distance_percentiles": (101,),
        "mean_activations": (node_count * len(network.layers),),
    }.items():
        _check_shape(f"{name}.statistics.{field}", getattr(statistics, field), *shape)
    if (system := network.sufficient_statistics) and not model.is_shareable:
        tied_layer_count = 1 if system.amplitudes is None else len(system.amplitudes)
        size = 1 + len(network.weights) - (tied_layer_count - 1) * node_count
        _check_shape(f"{name}.memory.triangle", system.packed_factor, size * (size + 1) // 2)
        _check_shape(f"{name}.memory.projected", system.projected_targets, size, output_count)


def _check_shape(name: str, array: Array, *expected: int) -> None:
    if array.shape != expected:
        raise ValueError(f"{name} has shape {array.shape}; expected {expected}")
