"""The summaries that `optimize` and `compare` print when they finish."""

from pathlib import Path

from rbfkit.cli.effects import print_target_effects
from rbfkit.cli.scores import print_class_scores, print_target_scores
from rbfkit.cli.terminal import print_json, print_line, print_table, print_warning, print_wrapped
from rbfkit.formatting import format_file_size, format_score
from rbfkit.inspection.spec_formatting import format_spec
from rbfkit.study.model_files import list_model_files
from rbfkit.study.records import ComparisonSummary, MultiDatasetSummary, Score, Summary
from rbfkit.study.score_checks import is_small_model_degraded

MAX_LISTED_FOLDS, MAX_SUMMARY_CLASSES, MAX_METHOD_COLUMNS = 15, 10, 6
MAX_EFFECTS_PER_TARGET = 3


def print_summary(
    summary: Summary | ComparisonSummary | MultiDatasetSummary, directory: Path, json: bool
) -> None:
    """Print the warnings of a study, and then its summary as JSON or as tables."""
    for warning in summary.get_result_warnings():
        print_warning(warning)
    if json:
        print_json(summary.model_dump(mode="json") | {"folder": str(directory)})
    elif isinstance(summary, Summary):
        _print_optimization(summary, directory)
    else:
        _print_comparison(summary, directory)


def _print_optimization(summary: Summary, directory: Path) -> None:
    _print_folds(summary)
    _print_scores(summary)
    if 0 < len(summary.by_class) <= MAX_SUMMARY_CLASSES:
        print_line("")
        print_class_scores(summary.by_class, "label" if summary.data.multilabel else "class")
    if summary.by_target:
        print_line("")
        print_target_scores(summary.by_target)
        print_target_effects({t.name: t.effects[:MAX_EFFECTS_PER_TARGET] for t in summary.by_target})
    print_line("")
    rows = []
    for file in list_model_files(summary):
        size = format_file_size(file.file_bytes)
        rows.append([file.name, file.score.mean, f"{file.node_count:,}", size, file.recommendation])
    print_table(["file", summary.metric_label, "nodes", "size", "use"], rows, numeric_columns=(1, 2, 3))
    print_line(f"\nmodel:  {directory / 'model.rbf'}")
    if summary.small and not is_small_model_degraded(summary):
        print_line(f"small:  {directory / 'small.rbf'}")
    print_line(f"report: {directory / 'report.html'}")


def _print_folds(summary: Summary) -> None:
    folds, final, row_count = summary.folds, summary.final, summary.data.rows
    rows: list[list[object]] = []
    for fold in folds[:MAX_LISTED_FOLDS]:
        name = f"{fold.repeat}/{fold.fold}" if folds[-1].repeat else str(fold.fold)
        rows.append([name, fold.score, fold.hidden_nodes, format_spec(fold.network, row_count)])
    if len(folds) > MAX_LISTED_FOLDS:
        rows.append(["...", None, None, f"{len(folds) - MAX_LISTED_FOLDS:,} more in result.json"])
    rows.append(["final", None, final.hidden_nodes, format_spec(final.network, row_count)])
    print_table(["fold", summary.metric_label, "nodes", "network"], rows, numeric_columns=(1, 2))


def _print_scores(summary: Summary) -> None:
    kind = "nested" if summary.trials else "plain"
    method = "on the test set" if summary.study["data"]["test"] else f"{kind} cross-validation"
    mean, interval = format_score(summary.score.mean), _format_interval(summary.score)
    print_line(f"\n{summary.metric_label} {mean} (95% interval {interval}), {method}", "bold")
    if "coverage" in summary.metrics:
        _print_coverage(summary)
    baselines = (f"{name} {format_score(score.mean)}" for name, score in summary.baselines.items())
    print_line(f"baselines: {', '.join(baselines)}")


def _print_coverage(summary: Summary) -> None:
    intervals = f"{summary.study['validation']['coverage'] * 100:g}% prediction intervals"
    if summary.by_target:
        print_line(f"Averaged over {len(summary.by_target):,} targets. Coverage below is of {intervals}.")
        return
    models = [(intervals, summary.metrics)]
    if summary.small:
        models.append(("the small model's", summary.small.metrics))
    for subject, metrics in models:
        coverage, width = metrics["coverage"].mean, format_score(metrics["interval_width"].mean)
        print_line(f"{subject} held {coverage:.1%} of the rows; mean width {width}")


def _format_interval(score: Score) -> str:
    return f"{format_score(score.low)} to {format_score(score.high)}"


def _print_comparison(summary: ComparisonSummary | MultiDatasetSummary, directory: Path) -> None:
    if isinstance(summary, MultiDatasetSummary):
        _print_ranks(summary)
    else:
        _print_configurations(summary)
    print_wrapped(f"Verdict: {summary.verdict}", "bold")
    print_line(f"table:  {directory / 'comparison.csv'}\nreport: {directory / 'report.html'}")


def _print_configurations(summary: ComparisonSummary) -> None:
    rows = []
    for method in [*summary.cells, *summary.baseline_cells]:
        node_count = None if method.hidden_nodes is None else round(method.hidden_nodes)
        rows.append([method.name, method.score.mean, _format_interval(method.score), node_count])
    print_table(["method", summary.metric_label, "95% interval", "nodes"], rows, numeric_columns=(1, 2, 3))
    if summary.data.has_several_targets:
        names = summary.data.classes[:MAX_METHOD_COLUMNS]
        methods = [*summary.cells, *summary.baseline_cells]
        rows = [[method.name, *(method.by_target[name]["rmse"] for name in names)] for method in methods]
        print_line("")
        print_table(["rmse of each target", *names], rows, range(1, len(names) + 1))
    if summary.study["data"]["test"]:
        return
    anova = summary.anova
    f_statistic = "" if anova.f is None else f"F = {anova.f:.3g}, "
    print_line(f"\nANOVA: {f_statistic}p = {anova.p:.3g} (overconfident, since folds share their rows)")


def _print_ranks(summary: MultiDatasetSummary) -> None:
    ranks = summary.ranks
    if len(ranks) <= MAX_METHOD_COLUMNS:
        rows = [[name, *scores] for name, scores in summary.get_scores_by_table().items()]
        print_table([summary.metric, *(rank.name for rank in ranks)], rows, range(1, len(ranks) + 1))
        print_line("")
    rows = [[rank.name, f"{rank.mean_rank:.2f}", rank.wins, rank.ties, rank.losses] for rank in ranks]
    print_table(["method", "mean rank", "wins", "ties", "losses"], rows, range(1, 5))
    test = summary.friedman
    print_line(f"\nFriedman's test: χ² = {test.statistic:.3g}, p = {test.p:.3g}" if test else "")
