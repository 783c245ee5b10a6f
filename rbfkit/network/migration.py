"""Read earlier model formats, which left the structure (1) or some fields (2) implicit in `settings`."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from rbfkit.components.contracts import Activation, Basis, Reducer, Selector
from rbfkit.data.features import MISSING_CODE, Column, Dialect
from rbfkit.network.model import Model
from rbfkit.network.network import Network, NodeStatistics, build_reducer_steps
from rbfkit.network.nodes import Distance, Nodes
from rbfkit.network.stored_keys import from_stored_keys
from rbfkit.network.terms import RadialTerm
from rbfkit.numerics.arrays import Array
from rbfkit.numerics.steps import Gather, Interpolate, Scale, Step
from rbfkit.preprocessing.encoders.base import BlockEncoder
from rbfkit.preprocessing.encoders.categorical import OneHotEncoder
from rbfkit.preprocessing.encoders.datetime import CycleEncoder
from rbfkit.preprocessing.encoders.difference import DifferenceEncoder
from rbfkit.preprocessing.encoders.missing_flag import MissingFlagEncoder
from rbfkit.preprocessing.encoders.numeric import NumericEncoder, make_open_bounds
from rbfkit.preprocessing.encoders.target_mean import CategoryTableEncoder
from rbfkit.preprocessing.pipeline import TableEncoder
from rbfkit.registry.fields import ComponentField
from rbfkit.registry.registry import Registry
from rbfkit.tasks.multiclass import Multiclass
from rbfkit.tasks.multilabel import MultiLabel

BACKGROUND_ROW_COUNT = 16
type ArrayGroups = dict[str, dict[str, Array]]  # by directory in the archive, then by name


def derive_fields(part_type: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a stored model or network that files before format 3 had only in `settings`."""
    if part_type == "model":
        return {"has_default_size": settings.get("hidden_nodes", 0) is None}
    return {
        # Format 1 had neither limit. Its models cannot be updated, so these defaults have no effect.
        "max_categories": settings.get("max_categories", 100),
        "min_category_rows": settings.get("min_category_rows", 1),
        "cluster_width": settings["width"] if settings["spread"] == "cluster" else None,
    }


def migrate_encoder(stored: dict[str, Any]) -> TableEncoder:
    """Convert a part of type `encode`, which held all blocks of features in formats 1 and 2."""
    numeric = stored["numeric"]
    bounds = stored.get("bounds", make_open_bounds(len(numeric)))
    encoders: list[BlockEncoder] = [NumericEncoder(numeric, stored["means"], bounds)]
    if len(stored.get("differences", ())):
        encoders.append(DifferenceEncoder(numeric[stored["differences"]]))
    for position, period in stored.get("cycles", ()):
        encoders.append(CycleEncoder(int(numeric[int(position)]), float(period)))
    if len(stored.get("wide", ())):
        tables = np.split(stored["level_values"], stored["wide"][1:, 1] + MISSING_CODE)
        for column, table in zip(stored["wide"][:, 0].tolist(), tables, strict=True):
            encoders.append(CategoryTableEncoder(column, table, stored["level_kinds"]))
    columns, codes = stored["indicators"].T
    is_flag = np.isin(columns, numeric)
    if not is_flag.all():
        encoders.append(OneHotEncoder(columns[~is_flag], codes[~is_flag]))
    if is_flag.any():
        encoders.append(MissingFlagEncoder(columns[is_flag]))
    return TableEncoder.from_encoders(encoders)


def migrate_version_1(header: dict[str, Any], arrays: dict[str, Array], registry: Registry) -> Model:
    groups: ArrayGroups = defaultdict(dict)
    for path, array in arrays.items():
        directory, _, name = path.rpartition("/")
        groups[directory][name] = array
    encoder = migrate_encoder(groups["encoder"])
    members = [member["network"] for member in header["network"].get("members", [])] or [header["network"]]
    replicas = (settings for settings in members for _ in range(settings["ensemble_size"]))
    networks = tuple(
        _build_network(settings, f"networks/{index}", groups, encoder, registry)
        for index, settings in enumerate(replicas)
    )
    target = header["target"]
    task = TypeAdapter(MultiLabel if target["multilabel"] else Multiclass).validate_python(target)
    activation = ComponentField(Activation).build(members[0]["activation"], registry)
    return Model(
        TypeAdapter(tuple[Column, ...]).validate_python(header["columns"]),
        Dialect(),
        task,
        networks,
        groups["average"]["shares"],
        replace(task.build_output_layer(activation, "auto"), fitted=groups["activation"]),
        None,
        header["network"],
        tuple(map(str, header["notes"])),
        {"versions": {"rbfkit": header["rbfkit"]}},
        _build_background(networks, len(header["columns"]), groups["encoder"]["indicators"][:, 1]),
    )


def _build_background(networks: tuple[Network, ...], column_count: int, indicator_codes: Array) -> Array:
    """Return the means and most frequent categories of nodes, sampled in proportion to their rows."""
    background = np.full((BACKGROUND_ROW_COUNT, column_count), np.nan)
    quantiles = (np.arange(BACKGROUND_ROW_COUNT) + 0.5) / BACKGROUND_ROW_COUNT
    for network in sorted(networks, key=lambda network: len(network.node_statistics.feature_indices)):
        statistics, encoder = network.node_statistics, network.encoder
        means = statistics.mean[np.searchsorted(np.cumsum(statistics.row_fractions), quantiles)]
        sources = encoder.source_columns[statistics.feature_indices]
        indicators = statistics.feature_indices - encoder.continuous_count  # negative for numeric features
        background[:, sources[indicators < 0]] = means[:, indicators < 0]
        for column in np.unique(sources[indicators >= 0]):
            codes = indicator_codes[indicators[sources == column]][means[:, sources == column].argmax(axis=1)]
            background[:, column] = np.where(codes < 0, np.nan, codes)
    return background


def _build_network(
    settings: dict[str, Any], path: str, groups: ArrayGroups, encoder: TableEncoder, registry: Registry
) -> Network:
    arrays, steps = groups[path], list[Step]()
    if scale := groups[f"{path}/scale"]:
        steps.append(Interpolate(**scale) if "knots" in scale else Scale(**scale))
    if "subset" in arrays:
        steps.append(Gather(arrays["subset"]))
    features, is_selection = arrays.get("subset", np.arange(encoder.feature_count)), True
    for index, block in enumerate(settings["reducers"]):
        reducer, fitted = ComponentField(Reducer).build(block, registry), groups[f"{path}/reducers/{index}"]
        steps += build_reducer_steps(reducer, fitted)
        if is_selection := is_selection and isinstance(reducer, Selector):
            features = features[reducer.select_indices(fitted)]
    distance = TypeAdapter(Distance).validate_python(settings["distance"])
    basis = ComponentField(Basis).build(settings["basis"], registry)
    layer = RadialTerm(Nodes(arrays["centers"], arrays["spreads"], distance), basis)
    stored = from_stored_keys("statistics", groups[f"{path}/portrait"])
    statistics = NodeStatistics(feature_indices=features, target_means=stored.pop("classes"), **stored)
    statistics = replace(statistics, can_reveal_rows=_can_have_row_centers(settings, statistics))
    fields: dict[str, Any] = derive_fields("network", settings) | {"statistics": statistics}
    return Network(encoder, tuple(steps), (layer,), arrays["weights"], arrays["bias"], settings, **fields)


def _can_have_row_centers(settings: dict[str, Any], statistics: NodeStatistics) -> bool:
    """Return True unless refinement moved the centers, or each is the mean of distinct nearest rows."""
    if settings["refine"]:
        return False
    clusterer = settings["clusterer"]
    uses_means = (
        clusterer["name"] == "kmeans"
        and not clusterer["per_class"]
        and settings["spread"] in ("global", "fixed")
        and settings["distance"] == "euclidean"
        and not (settings["ols_nodes"] or settings["ols_tolerance"])
    )
    is_varied = (statistics.deviation > 1e-6 * np.ptp(statistics.feature_range, axis=0)).any(axis=1)
    return not (uses_means and is_varied.all() and statistics.row_fractions.all())
