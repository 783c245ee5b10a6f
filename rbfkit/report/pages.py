"""Renders `report.html` for `optimize` and `compare`: one self-contained page without scripts."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import jinja2
import numpy as np

from rbfkit.data.findings import format_list
from rbfkit.dataset.task_descriptions import format_output_count, get_output_noun
from rbfkit.formatting import format_file_size, format_rounded, format_score
from rbfkit.inspection.importance import compute_importances, sample_training_rows
from rbfkit.inspection.spec_formatting import (
    format_count,
    format_family_names,
    format_spec,
    list_members,
    list_submodels,
)
from rbfkit.numerics.threads import limit_blas_threads
from rbfkit.report import decision_plots, latex, methods_section, plots
from rbfkit.report import hyperparameter_stability as stability
from rbfkit.report.aggregation import aggregate_diagnostics
from rbfkit.report.column_sections import build_column_sections, build_segments, find_displayable_terms
from rbfkit.report.comparison_plots import plot_comparison
from rbfkit.report.executive_summary import build_executive_summary
from rbfkit.report.plot_style import COLORS, GRAY, render_figure_files, to_data_uri, use_plot_style
from rbfkit.report.projection import compute_projection
from rbfkit.report.rank_plot import plot_critical_difference
from rbfkit.report.redaction import Redactor, has_row_support, has_target_support
from rbfkit.report.residual_sections import build_residual_sections
from rbfkit.report.row_error_plots import plot_row_errors
from rbfkit.search.ranges import format_setting_label
from rbfkit.study.baselines import BASELINE_DESCRIPTIONS
from rbfkit.study.comparison import ComparisonOutcome, find_pairs, select_tested_methods
from rbfkit.study.diagnostics import ClassDiagnostics, Residuals
from rbfkit.study.model_files import list_model_files
from rbfkit.study.plan import Plan
from rbfkit.study.ranking import MultiDatasetOutcome
from rbfkit.study.records import MultiDatasetSummary, Score, StudyRecord
from rbfkit.study.summary import OptimizeOutcome
from rbfkit.study.target_scores import has_several_targets
from rbfkit.tasks.metrics import METRICS


@dataclass(frozen=True)
class ScoreAxis:
    """Maps a score to a CSS position along an interval plot, with a margin of 2% at each end."""

    low: float
    high: float

    def __call__(self, value: float) -> str:
        fraction = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return f"{2 + 96 * fraction:.1f}%"


def render_optimize_report(outcome: OptimizeOutcome, with_rows: bool = False) -> str:
    """Return the HTML of the report. Its text is redacted, and its plots show rows only if `with_rows`."""
    plan, model = outcome.plan, outcome.model
    readable_model = outcome.small_model or model
    redactor = Redactor.from_dataset(plan.dataset)
    summary = redactor.redact_summary(outcome.summary)
    diagnostics = aggregate_diagnostics(outcome, redactor)
    sample = sample_training_rows(model, plan.dataset, plan.seed)
    terms = find_displayable_terms(plan.dataset, with_rows)
    with limit_blas_threads():
        projection = compute_projection(readable_model, sample, with_rows)
        importances = compute_importances(model, sample.features)
    with use_plot_style():
        template, images, description = _build_diagnostics_section(outcome, diagnostics, with_rows)
        column_sections = build_column_sections(outcome, importances, sample, redactor, terms)
        for size in () if plan.configurations[0].search_config.parts else plots.SIZE_LABELS:
            if figure := plots.plot_score_by_size(summary, outcome.trials, size):
                images[size] = to_data_uri(figure)
        images["projection"] = to_data_uri(plots.plot_projection(projection))
    files = list_model_files(summary)
    context = {
        "score_axis": _build_score_axis([*(file.score for file in files), *summary.baselines.values()]),
        "executive_summary": build_executive_summary(replace(outcome, diagnostics=diagnostics)),
        "column_sections": column_sections,
        "with_rows": with_rows,
        "segments": build_segments(readable_model, plan.dataset, redactor, terms),
        "readable_model": readable_model,
        "files": files,
        "diagnostics_template": template,
        "diagnostics": diagnostics,
        "test_row_count": sum(len(fold.test) for fold in plan.folds if fold.repeat == 0),
        "images": images,
        "column_fold_counts": Counter(name for fold in summary.folds for name in fold.used_columns),
        "importance_description": description,
        "projection": projection,
        "methods_text": methods_section.describe_optimization(plan, summary),
    }
    return _render_page("optimize.html", plan, summary, **context, **_build_search_context(outcome))


def _build_search_context(outcome: OptimizeOutcome) -> dict[str, Any]:
    """Return the variables of `search.html`. Folds that lack support are not displayed."""
    plan, summary = outcome.plan, outcome.summary
    pairs = zip(summary.folds, plan.folds, strict=True)
    records = [record for record, fold in pairs if has_row_support(plan.dataset, fold.test)]
    scores = [summary.score.low, summary.score.high, *(r.score for r in records if r.score is not None)]
    config = plan.configurations[0].search_config
    families = config.network_block.get("choose", [])
    family_names, trials = format_family_names(families), outcome.trials
    if "target" in trials:  # a target with far fewer rows may have searched another space
        groups = [group for group, part in config.parts.items() if part.network_block == config.network_block]
        trials = trials[trials["target"].isin([format_list(group, quote=False) for group in groups])]
    return {
        "displayed_folds": records,
        "has_submodels": bool(config.parts),
        "fold_axis": ScoreAxis(min(scores), max(scores)),
        "stability": stability.compute_stability(summary),
        "effects": stability.compute_setting_effects(summary, trials, config.space, family_names),
        "families": list(zip(family_names, map(format_setting_label, families), strict=True)),
    }


def _build_diagnostics_section(
    outcome: OptimizeOutcome, diagnostics: ClassDiagnostics | Residuals, with_rows: bool
) -> tuple[str, dict[str, Any], str]:
    """Return the template for `diagnostics`, its images, and a description of what importance measures."""
    if isinstance(diagnostics, Residuals):
        sections = build_residual_sections(outcome, diagnostics, with_rows)
        description = "the final model's prediction moves, in its standard deviations,"
        return "regression.html", {"residuals": sections}, description
    figures = {"calibration": plots.plot_calibration(diagnostics.calibration)}
    if diagnostics.curves:
        figures["roc"] = decision_plots.plot_roc(diagnostics.curves)
        figures["precision"] = decision_plots.plot_precision_recall(diagnostics.curves)
    if diagnostics.cost_curve:
        figures["cost"] = decision_plots.plot_cost_curve(diagnostics.cost_curve)
    images = {name: to_data_uri(figure) for name, figure in figures.items()}
    return "classification.html", images, "probability moves in the final model"


def render_compare_report(outcome: ComparisonOutcome, with_rows: bool = False) -> dict[str, str | bytes]:
    """Return the contents of the page, its plots and its LaTeX table, by file name."""
    plan, files = outcome.plan, dict[str, str | bytes]()
    summary = Redactor.from_dataset(plan.dataset).redact_summary(outcome.summary)
    with use_plot_style(for_paper=True):
        images = [(plot, to_data_uri(plot.figure)) for plot in plot_comparison(summary)]
        for plot, _ in images:
            files |= render_figure_files(plot.file_stem, plot.figure)
    tested = select_tested_methods(summary.cells, summary.baseline_cells)
    ranked = sorted(tested, key=lambda method: METRICS[summary.metric].to_loss(method.score.mean))
    errors = {item.name: outcome.row_errors[item.name] for item in ranked if item.name in outcome.row_errors}
    with use_plot_style():
        row_plots = plot_row_errors(plan.dataset.task, errors) if with_rows and errors else []
        row_images = [(caption, to_data_uri(figure)) for caption, figure in row_plots]
    first_repeat = [(index, fold) for index, fold in enumerate(plan.folds) if fold.repeat == 0]
    page = _render_page(
        "compare.html",
        plan,
        summary,
        label_keys=list(summary.cells[0].labels) or ["method"],
        ranked=[*ranked, *summary.baseline_cells[:1]],
        short_names={method.name: ", ".join(method.labels.values()) or method.name for method in ranked},
        pairs_with_best=find_pairs(ranked[0].name, summary.pairs),
        fold_indices=[index for index, fold in first_repeat if has_row_support(plan.dataset, fold.test)],
        has_multiple_folds=plan.dataset.is_test is None,
        score_axis=_build_score_axis([method.score for method in [*summary.cells, *summary.baseline_cells]]),
        images=images,
        row_images=row_images,
        methods_text=methods_section.describe_comparison(plan, summary),
    )
    return files | {"comparison.tex": latex.format_configuration_table(summary), "report.html": page}


def render_multi_dataset_report(outcome: MultiDatasetOutcome, names: list[str]) -> dict[str, str | bytes]:
    """Return the contents of the page, its diagram and its LaTeX tables, by file name.

    The page links to the report of each data set, in `tables/<name>` for each of `names`.
    """
    records = [Redactor.from_dataset(t.plan.dataset).redact_summary(t.summary) for t in outcome.tables]
    summary = outcome.summary.model_copy(update={"tables": records})
    with use_plot_style(for_paper=True):
        diagram = plot_critical_difference(summary)
        image, files = to_data_uri(diagram), render_figure_files("critical_difference", diagram)
    page = _render_page(
        "multi_dataset.html",
        outcome.tables[0].plan,
        summary,
        diagram=image,
        directories=names,
        select_best=min if METRICS[summary.metric].is_loss else max,
        methods_text=methods_section.describe_multi_dataset(outcome),
    )
    score_table, rank_table = latex.format_score_table(summary), latex.format_rank_table(summary)
    return {**files, "comparison.tex": score_table, "ranks.tex": rank_table, "report.html": page}


def _build_score_axis(scores: list[Score]) -> ScoreAxis:
    return ScoreAxis(min(score.low for score in scores), max(score.high for score in scores))


def _render_page(name: str, plan: Plan, summary: StudyRecord | MultiDatasetSummary, **context: Any) -> str:
    """Render the template `name` with `context` and the variables that every page uses."""
    template, data = _get_jinja_environment().get_template(name), plan.dataset
    targets = data.task.columns if has_several_targets(data.task) else ()
    return template.render(
        context,
        plan=plan,
        task=plan.dataset.task,
        output_noun=get_output_noun(plan.dataset.task),
        output_noun_plural=get_output_noun(plan.dataset.task, plural=True),
        output_count_text=format_output_count(plan.dataset.task),
        summary=summary,
        support_unit="rows" if plan.dataset.groups is None else "groups",
        warnings=summary.warnings,
        validation_description=methods_section.describe_validation(plan),
        metric=("mean " if targets else "") + methods_section.format_metric(summary.metric),
        target_count=len(targets),
        supported_targets=[name for index, name in enumerate(targets) if has_target_support(data, index)],
        is_loss=METRICS[summary.metric].is_loss,
    )


@cache
def _get_jinja_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rbfkit.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_count": format_count,
        "format_file_size": format_file_size,
        "format_metric": methods_section.format_metric,
        "format_number": _format_optional_number,
        "format_rounded": format_rounded,
        "format_setting": stability.format_setting_value,
        "format_spec": format_spec,
        "list_members": list_members,
        "list_submodels": list_submodels,
    }
    environment.globals |= {"colors": COLORS, "gray": GRAY, "baseline_descriptions": BASELINE_DESCRIPTIONS}
    return environment


def _format_optional_number(value: float | None, specifier: str = "") -> str:
    if value is None or np.isnan(value):
        return "–"
    return format(value, specifier) if specifier else format_score(value)
