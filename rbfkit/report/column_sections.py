"""The report's sections about the columns: partial dependence plots, terms and segments."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from rbfkit.data.disclosure import MIN_SUPPORT, find_rare_categories, has_support, mask_features
from rbfkit.dataset.dataset import Dataset
from rbfkit.inspection.importance import PermutationImportance
from rbfkit.inspection.partial_dependence import compute_partial_dependence
from rbfkit.inspection.prototypes import CategoryProfile, build_prototypes, format_profile, select_top_nodes
from rbfkit.inspection.spec_formatting import shorten_text
from rbfkit.inspection.task_formatting import format_node_targets
from rbfkit.inspection.term_effects import (
    TERM_COUNT,
    TermEffects,
    TermFractions,
    compute_term_effects,
    find_frequent_terms,
)
from rbfkit.network.model import Model
from rbfkit.report.decision_plots import plot_partial_dependence
from rbfkit.report.plot_style import to_data_uri
from rbfkit.report.redaction import Redactor, has_target_support
from rbfkit.report.residual_sections import select_plotted_targets
from rbfkit.study.diagnostics import ClassDiagnostics
from rbfkit.study.summary import OptimizeOutcome

MAX_EFFECT_PLOTS, MAX_SEGMENTS, MAX_SEGMENT_FEATURES = 6, 8, 3
MAX_TERM_COLUMNS = 6
MIN_RELATIVE_IMPORTANCE = 0.02  # fraction of the largest importance that a column needs for a plot


@dataclass(frozen=True)
class EffectPlots:
    output_names: list[str]  # one per line of a plot
    plots: list[tuple[str, str]]  # (column name, image)


@dataclass(frozen=True)
class TermTable:
    column: str
    output_name: str
    rows: list[tuple[str, float, float]]  # the term, the fraction of the rows that have it, and its effect


@dataclass(frozen=True)
class ColumnSection:
    target: str | None  # None unless there are several regression targets
    importance: PermutationImportance
    effects: EffectPlots
    term_tables: list[TermTable]


@dataclass(frozen=True)
class Segment:
    row_fraction: float
    target_text: str
    feature_texts: list[tuple[str, str]]


def find_displayable_terms(dataset: Dataset, with_rows: bool) -> dict[int, TermFractions]:
    """Return each text column's frequent training terms: those with support, unless `with_rows`."""
    if not len(columns := dataset.features.find_columns("text")):
        return {}
    train, min_support = dataset.select_training_rows(), 1 if with_rows else MIN_SUPPORT
    return {
        i: find_frequent_terms(train.features, i, train.split_groups, min_support) for i in columns.tolist()
    }


def build_column_sections(
    outcome: OptimizeOutcome,
    importances: list[PermutationImportance],
    sample: Dataset,
    redactor: Redactor,
    terms: Mapping[int, TermFractions],
) -> list[ColumnSection]:
    """Return one section for a classifier, or one for each plotted regression target."""
    model, diagnostics = outcome.model, outcome.diagnostics
    names, output_names = [column.name for column in model.columns], list(map(str, model.task.output_names))

    @cache
    def get_term_effects(index: int) -> TermEffects:
        return compute_term_effects(model, index, terms[index])

    def build_section(
        target: str | None, importance: PermutationImportance, requested: list[str]
    ) -> ColumnSection:
        outputs = [output_names.index(name) for name in requested if name in output_names] or [0]
        # A rare class's curve would peak at the values of its few rows.
        outputs = [output for output in outputs if output_names[output] not in redactor.aliases]
        changes = importance.changes
        important = [
            names.index(name) for name, change in changes if change >= MIN_RELATIVE_IMPORTANCE * changes[0][1]
        ]
        tables = [
            _build_term_table(get_term_effects(index), output, output_names[output])
            for index in [index for index in important if index in terms][:MAX_TERM_COLUMNS]
            for output in outputs
        ]
        plotted = [index for index in important if index not in terms][:MAX_EFFECT_PLOTS]
        plots = plot_column_effects(model, plotted, sample, outputs)
        return ColumnSection(target, importance, plots, [table for table in tables if table.rows])

    if isinstance(diagnostics, ClassDiagnostics):
        return [build_section(None, importances[0], [curve.name for curve in diagnostics.curves])]
    targets = [
        (diagnostics.target_names[i], importances[i]) for i in select_plotted_targets(outcome.plan.dataset)
    ]
    return [build_section(name if len(importances) > 1 else None, item, [name]) for name, item in targets]


def _build_term_table(effects: TermEffects, output: int, output_name: str) -> TermTable:
    rows = [
        (
            shorten_text(effects.terms[index]),
            float(effects.fractions[index]),
            float(effects.effects[index, output]),
        )
        for index in effects.select_terms(output, TERM_COUNT)
    ]
    return TermTable(effects.column, output_name, rows)


def plot_column_effects(model: Model, columns: list[int], sample: Dataset, outputs: list[int]) -> EffectPlots:
    """Plot the partial dependence of `outputs` on each of `columns`, on one scale. Both are indices."""
    output_names, is_probability = (
        list(map(str, model.task.output_names)),
        model.task.kind == "classification",
    )
    if not outputs or not has_support(len(sample), sample.split_groups):
        return EffectPlots([], [])
    effects = []
    for index in columns:
        samples = mask_features(sample.features.take_column(index), sample.split_groups)
        effect = compute_partial_dependence(
            model, index, model.background_features, samples, weights=model.background_weights
        )
        if effect:
            effects.append(effect)
    curves = [effect.predictions[:, outputs].ravel() for effect in effects]
    predictions = np.concatenate(curves or [np.zeros(1)])
    margin = 0.08 * (np.ptp(predictions) or abs(predictions[0]) or 1)
    limits = predictions.min() - margin, predictions.max() + margin
    plots = [
        (effect.column.name, to_data_uri(plot_partial_dependence(effect, outputs, limits, is_probability)))
        for effect in effects
    ]
    return EffectPlots([output_names[output] for output in outputs], plots)


def build_segments(
    model: Model, dataset: Dataset, redactor: Redactor, terms: Mapping[int, TermFractions]
) -> list[Segment]:
    """Describe the largest nodes, without rare categories, classes and targets.

    Return an empty list if the centers can reveal training rows, or if the training rows lack support.
    """
    if model.can_export_reveal_rows:
        return []
    train = dataset.select_training_rows()
    if not has_support(len(train), train.split_groups):
        return []
    rare_categories, segments = _find_rare_category_names(train), []
    hidden = set(redactor.aliases)
    if model.task.kind == "regression":
        hidden = {name for i, name in enumerate(model.task.columns) if not has_target_support(train, i)}
    for node in build_prototypes(model, select_top_nodes(model, MAX_SEGMENTS), MAX_SEGMENT_FEATURES, terms):
        texts = [
            (item.column, format_profile(item))
            for item in node.features
            if not (isinstance(item, CategoryProfile) and (item.column, item.category) in rare_categories)
        ]
        targets = {name: value for name, value in node.classes.items() if name not in hidden}
        if node.share and (targets or not node.classes):
            segments.append(Segment(node.share, format_node_targets(model.task, targets), texts))
    return segments


def _find_rare_category_names(train: Dataset) -> set[tuple[str, str]]:
    """Return the pairs of a column name and one of its categories that lacks support."""
    pairs: set[tuple[str, str]] = set()
    for index, column in enumerate(train.features.columns):
        if column.kind == "categorical" and (categories := column.categories):
            codes = train.features.values[:, index]
            is_rare = find_rare_categories(codes, train.split_groups, len(categories))
            pairs.update((column.name, categories[code]) for code in np.flatnonzero(is_rare))
    return pairs
