"""A model's hidden nodes as prototypes in the data's units. Nodes are numbered across all networks."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pandas as pd

from rbfkit.inspection.spec_formatting import format_terms
from rbfkit.inspection.task_formatting import build_node_columns, format_node_targets, summarize_node_targets
from rbfkit.inspection.term_effects import TermFractions, find_stored_terms, find_used_text_columns
from rbfkit.inspection.text_profiles import TextDescriber, TextProfile
from rbfkit.network.model import Model
from rbfkit.network.network import Network, NodeStatistics
from rbfkit.numerics.arrays import Array
from rbfkit.preprocessing.metadata import INDICATOR_KINDS, FeatureKind

MIN_NUMBER_CONTRAST_RATIO = 0.5


@dataclass(frozen=True)
class NumericProfile:
    """The statistics of a numeric column over a node's rows."""

    column: str
    mean: float
    deviation: float
    contrast: float  # the z-score of `mean` among all training rows
    quantity: str  # number, date or duration


@dataclass(frozen=True)
class TextNumberProfile(NumericProfile):
    """The statistics of the number that precedes `unit` in the strings of a text column."""

    unit: str


@dataclass(frozen=True)
class CategoryProfile:
    """The most frequent category among a node's rows."""

    column: str
    category: str
    share: float


type Profile = NumericProfile | CategoryProfile | TextProfile


@dataclass(frozen=True)
class Prototype:
    """The description of one node. The field names here and in the profiles are keys of `inspect --json`."""

    node: int
    network: int
    share: float  # the fraction of the training rows; sums to 1 over each network
    classes: dict[str, float]  # the class proportions in descending order, or each target's mean
    speaks_for: str  # `classes` as text
    features: list[Profile]  # the most distinctive first


def select_top_nodes(model: Model, count: int) -> Array:
    """Return the `count` nodes with the most rows, round-robin over the classes to include rare ones."""
    statistics = [network.node_statistics for network in model.networks]
    pairs = zip(model.ensemble_weights, statistics, strict=True)
    fractions = np.concatenate([weight * item.row_fractions for weight, item in pairs])
    # If every row is a center, the row fractions are equal and the output weights break the tie.
    norms = np.concatenate([np.abs(network.node_weights).sum(axis=(0, 2)) for network in model.networks])
    order = np.lexsort((-norms, -fractions))
    classes = np.concatenate([np.nanargmax(item.target_means, axis=1) for item in statistics])[order]
    rank_in_class = pd.Series(classes).groupby(classes).cumcount().to_numpy()
    return np.asarray(order[np.sort(np.argsort(rank_in_class, kind="stable")[:count])])


def build_prototypes(
    model: Model, nodes: Array, max_columns: int, terms: Mapping[int, TermFractions] | None = None
) -> list[Prototype]:
    """Return a prototype with at most `max_columns` columns for each index in `nodes`.

    `terms` has those that may describe each text column, by its index; by default the model's own.
    """
    terms = _find_stored_terms(model) if terms is None else terms
    prototypes, start = {}, 0
    for network_index, network in enumerate(model.networks):
        statistics = network.node_statistics
        indices = nodes[(start <= nodes) & (nodes < start + len(network.nodes))] - start
        for index, profiles in _iter_profiles(model, network, indices, max_columns, terms):
            node, fraction = int(start + index), float(statistics.row_fractions[index])
            targets = summarize_node_targets(model.task, statistics.target_means[index])
            text = format_node_targets(model.task, targets)
            prototypes[node] = Prototype(node, network_index, fraction, targets, text, profiles)
        start += len(network.nodes)
    return [prototypes[node] for node in nodes]


def _find_stored_terms(model: Model) -> dict[int, TermFractions]:
    return {column: find_stored_terms(model, column) for column in find_used_text_columns(model)}


def build_prototype_table(model: Model) -> pd.DataFrame:
    """Return a row for each node with the moments of every feature, or NaN where its network has none.

    A text column has its terms in place of the moments of its topics.
    """
    terms = _find_stored_terms(model)
    summaries, moments = [], {kind: list[pd.DataFrame]() for kind in ("mean", "deviation")}
    for index, network in enumerate(model.networks):
        statistics = network.node_statistics
        names = np.array(network.encoder.get_feature_names(model.columns), object)
        targets = build_node_columns(model.task, statistics.target_means)
        texts = _build_term_columns(model, network, terms)
        summaries.append(
            pd.DataFrame({"network": index, "share": statistics.row_fractions, **targets, **texts})
        )
        encoder = network.encoder
        is_topic = np.isin(encoder.source_columns, list(terms)) & (encoder.feature_kinds == FeatureKind.CODE)
        for kind, tables in moments.items():
            table = pd.DataFrame(getattr(statistics, kind), columns=statistics.feature_indices)
            table = table.loc[:, ~is_topic[table.columns]].sort_index(axis=1)
            tables.append(table.set_axis(f"{kind}_" + names[table.columns], axis=1))
    parts = (pd.concat(tables, ignore_index=True) for tables in (summaries, *moments.values()))
    return pd.concat(parts, axis=1).rename_axis("node")


def _build_term_columns(
    model: Model, network: Network, terms: Mapping[int, TermFractions]
) -> dict[str, list[str]]:
    statistics, columns = network.node_statistics, {}
    pooled_mean, pooled_std = _compute_pooled_moments(statistics)
    for column, candidates in terms.items():
        describer = TextDescriber.from_network(model, network, column, candidates)
        profiles = (
            describer.describe_node((mean - pooled_mean) / pooled_std, pooled_std) for mean in statistics.mean
        )
        columns[f"terms_{describer.column}"] = [", ".join(item.terms) if item else "" for item in profiles]
    return columns


def _iter_profiles(
    model: Model, network: Network, nodes: Array, max_columns: int, terms: Mapping[int, TermFractions]
) -> Iterator[tuple[int, list[Profile]]]:
    """Yield each of `nodes`, an index into `network`, with the profiles of its most distinctive columns."""
    statistics, encoder = network.node_statistics, network.encoder
    used = statistics.feature_indices
    names, sources = encoder.get_feature_names(model.columns), encoder.source_columns[used]
    pooled_mean, pooled_std = _compute_pooled_moments(statistics)
    kinds = encoder.feature_kinds[used]
    is_numeric = kinds == FeatureKind.VALUE
    # Cyclic features and target means have no unit, so they are not displayed.
    displayed = np.flatnonzero(is_numeric | np.isin(kinds, INDICATOR_KINDS))
    describers = [TextDescriber.from_network(model, network, *item) for item in terms.items() if len(nodes)]
    for node in nodes:
        mean, std = statistics.mean[node], statistics.deviation[node]
        contrast = (mean - pooled_mean) / pooled_std
        # Keep one feature per column: its value, or the indicator of the node's most frequent category.
        by_mean = displayed[np.argsort(-np.where(is_numeric, np.inf, mean)[displayed], kind="stable")]
        features = by_mean[np.unique(sources[by_mean], return_index=True)[1]]
        distinctiveness = np.where(is_numeric, np.abs(contrast), contrast)[features]
        profiles: list[tuple[float, Profile]] = []
        for rank in np.argsort(-distinctiveness, kind="stable")[:max_columns]:
            i = features[rank]
            column, value = model.columns[sources[i]], float(mean[i])
            profile: Profile
            if is_numeric[i]:
                # A smaller deviation is the rounding error of a difference of squares.
                tolerance = 1e-6 * max(pooled_std[i], abs(value - pooled_mean[i]))
                deviation, z_score = float(std[i] * (std[i] > tolerance)), float(contrast[i])
                profile = NumericProfile(column.name, value, deviation, z_score, column.quantity)
            else:
                category = names[used[i]][len(column.name) + 1 :]
                profile = CategoryProfile(column.name, category, min(abs(value), 1))
            profiles.append((distinctiveness[rank], profile))
        texts = (_describe_text(describer, mean, std, contrast, pooled_std) for describer in describers)
        profiles += [(abs(text.contrast), text) for text in texts if text]
        yield node, [profile for _, profile in sorted(profiles, key=lambda pair: -pair[0])[:max_columns]]


def _describe_text(
    describer: TextDescriber, mean: Array, std: Array, contrast: Array, pooled_std: Array
) -> TextProfile | TextNumberProfile | None:
    """Return a node's terms, or its most distinctive number if that is about as distinctive as they are."""
    profile = describer.describe_node(contrast, pooled_std)
    i = max(describer.number_units, key=lambda index: abs(contrast[index]), default=None)
    if i is None or (profile and abs(contrast[i]) < MIN_NUMBER_CONTRAST_RATIO * profile.contrast):
        return profile
    deviation, unit = float(std[i] * (std[i] > 1e-6 * pooled_std[i])), describer.number_units[i]
    return TextNumberProfile(describer.column, float(mean[i]), deviation, float(contrast[i]), "number", unit)


def _compute_pooled_moments(statistics: NodeStatistics) -> tuple[Array, Array]:
    """Return each feature's mean and standard deviation over all rows; the latter is inf for a constant."""
    fractions, (low, high) = statistics.row_fractions, statistics.feature_range
    mean = fractions @ statistics.mean
    deviation = np.sqrt(fractions @ (statistics.deviation**2 + (statistics.mean - mean) ** 2))
    return mean, np.where((high > low) & (deviation > 0), deviation, np.inf)


def format_profile(feature: Profile) -> str:
    """Return `feature` as text, such as `red (80%)` or `5.01 ± 0.35 (low)`."""
    if isinstance(feature, CategoryProfile):
        return f"{feature.category} ({feature.share:.0%})"
    if isinstance(feature, TextProfile):
        return f"words like {format_terms(feature.terms)}"
    suffix = f" {feature.unit}" if isinstance(feature, TextNumberProfile) else ""
    suffix += " (high)" if feature.contrast > 1 else " (low)" if feature.contrast < -1 else ""
    if feature.quantity == "date":
        return f"{date(1970, 1, 1) + timedelta(feature.mean)} ± {feature.deviation:.0f} days{suffix}"
    if not feature.deviation:
        return f"{round(feature.mean, 12) + 0.0:.10g}{suffix}"
    # Round both to the second significant digit of the deviation. Adding 0.0 turns -0.0 into 0.0.
    decimals = 1 - math.floor(math.log10(feature.deviation))
    mean, deviation = (round(value, decimals) + 0.0 for value in (feature.mean, feature.deviation))
    specifier = f".{max(decimals, 0)}f" if -9 < decimals < 7 else ".12g"
    return f"{mean:{specifier}} ± {deviation:{specifier}}{suffix}"
