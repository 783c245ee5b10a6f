"""Print a finished study's results beside a table or figure of either paper, as Markdown."""

import argparse
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import rbfkit

Table = list[dict[str, str]]

PRINTED = tomllib.loads(Path(__file__).with_name("printed.toml").read_text("utf-8"))
NESTED = "nested"  # the configuration whose inner folds choose the reducer
QUOTED = ("LVQ", "CNN")  # the paper's methods that are not rerun
SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class Case:
    """One data set of an experiment."""

    name: str
    paper: dict[str, Any]  # the paper's figures for it, by column
    summary: Any


def format_markdown(rows: Table) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [" | ".join(row.get(column, "–") for column in columns) for row in rows]
    return "\n".join(
        [f"| {' | '.join(columns)} |", "|---" * len(columns) + "|", *(f"| {x} |" for x in lines)]
    )


def build_scheme_tables(cases: list[Case]) -> list[Table]:
    """The best test score over the reducers against the nested score, and then the baselines."""
    scores, baselines = [], []
    for case in cases:
        summary = case.summary
        best, nested = (
            _find_best_configuration(summary),
            next(configuration for configuration in summary.cells if configuration.name == NESTED),
        )
        row = {"data": case.name, "paper": f"{case.paper['scheme']:.4f}"}
        row |= {"best on test": f"{_get_paper_score(summary, best):.4f} {best.name}"}
        row |= {"nested": f"{_get_paper_score(summary, nested):.4f}"}
        if not summary.data.multilabel:
            row |= {"accuracy, best on test": f"{best.score.mean:.4f}"}
            row |= {"accuracy, nested": f"{nested.score.mean:.4f}"}
        scores.append(row)
        quoted = {n: f"({case.paper[n]:.4f})" for n in QUOTED if not np.isnan(case.paper.get(n, np.nan))}
        baselines.append(
            {"data": case.name, **_format_with_paper_scores(case, summary, summary.baseline_cells), **quoted}
        )
    return [scores, baselines]


def build_reducer_tables(cases: list[Case]) -> list[Table]:
    rows = []
    for case in cases:
        summary = case.summary
        configurations = [configuration for configuration in summary.cells if configuration.name != NESTED]
        rows.append({"data": case.name, **_format_with_paper_scores(case, summary, configurations)})
    return [rows]


def build_score_tables(cases: list[Case]) -> list[Table]:
    rows = []
    for case in cases:
        summary, row = case.summary, {"data": case.name, "paper": f"{case.paper['scheme']:.4f}"}
        row |= {
            "nested": f"{summary.metrics['macro_accuracy'].mean:.4f}",
            "accuracy, nested": f"{summary.score}",
        }
        row |= {"nodes": f"{np.mean([fold.hidden_nodes for fold in summary.folds]):.0f}"}
        rows.append(row)
    return [rows]


def build_chain_tables(cases: list[Case]) -> list[Table]:
    rows = []
    for case in cases:
        summary = case.summary
        row = {"data": case.name} | {
            configuration.name: _format_both_scores(summary, configuration) for configuration in summary.cells
        }
        best = _find_best_configuration(summary)
        tied = [
            configuration.name
            for configuration in summary.cells
            if np.isclose(configuration.score.mean, best.score.mean, 0, 1e-9)
        ]
        rows.append(row | {"best": ", ".join(tied), "the paper's best": case.paper["best"]})
    return [rows]


def build_size_tables(cases: list[Case]) -> list[Table]:
    """A column for each count asked for. Where the networks had another, their mean follows in brackets."""
    rows = []
    for case in cases:
        summary, row = case.summary, {"data": case.name}
        for configuration in summary.cells:
            ((key, requested),) = configuration.labels.items()
            actual = f"{configuration.hidden_nodes if key == 'hidden_nodes' else configuration.features:.0f}"
            row[requested] = _format_both_scores(summary, configuration) + f" [{actual}]" * (
                actual != requested
            )
        rows.append(row)
    return [rows]


def build_center_tables(cases: list[Case]) -> list[Table]:
    """Accuracy in per cent with its deviation over the repeats, and then the tests."""
    scores = []
    for case in cases:
        for method, printed in case.paper.items():
            formatted_scores = {
                configuration.labels[
                    "hidden_nodes"
                ]: f"{100 * configuration.score.mean:.2f} ({100 * configuration.std_of_repeats:.2f})"
                for configuration in case.summary.cells
                if configuration.labels["clusterer"] == method
            }
            scores.append(
                {"data": case.name, "clusterer": f"{method}, paper"}
                | dict(zip(formatted_scores, printed.split(" | "), strict=True))
            )
            scores.append({"data": case.name, "clusterer": method} | formatted_scores)
    return [scores, [{"data": case.name, **_count_significant_pairs(case.summary)} for case in cases]]


def _count_significant_pairs(summary: Any) -> dict[str, str]:
    """KHM's significant wins and losses against the other clusterers at the same number of centres."""
    labels = {configuration.name: configuration.labels for configuration in summary.cells}
    comparisons = []
    for pair in summary.pairs:
        first, second = labels[pair.first], labels[pair.second]
        sign = (first["clusterer"] == "KHM") - (second["clusterer"] == "KHM")
        if sign and first["hidden_nodes"] == second["hidden_nodes"]:
            comparisons.append(pair.model_dump() | {"lead": sign * pair.difference})
    pairs = pd.DataFrame(comparisons)
    row = {"KHM's mean lead, points": f"{100 * pairs.lead.mean():+z.2f}"}
    row |= {"ANOVA p": "< 0.001" if (p := summary.anova.p) < 0.001 else f"{p:.3f}"}
    for test, column in {"Tukey": "p_tukey", "corrected t": "p_corrected", "with Holm": "p_holm"}.items():
        differences = pairs.lead[pairs[column] < SIGNIFICANCE_LEVEL]
        row[test] = f"{(differences > 0).sum()}–{(differences < 0).sum()}"
    return row


def build_start_tables(cases: list[Case]) -> list[Table]:
    """The deviation of a fold's accuracy over the starts, in points, as a root mean square over the folds."""
    rows = []
    for case in cases:
        configurations = case.summary.cells
        keys = [
            np.array([configuration.labels[key] for configuration in configurations])
            for key in ("hidden_nodes", "clusterer")
        ]
        variances = (
            pd.DataFrame([configuration.scores for configuration in configurations])
            .groupby(keys)
            .var()
            .mean(axis=1)
        )
        spreads = {f"{name}, {count}": f"{100 * v**0.5:.2f}" for (count, name), v in variances.items()}
        rows.append({"data": case.name, **spreads})
    return [rows]


def _get_paper_score(summary: Any, configuration: Any) -> float:
    """By the SCC paper's measure."""
    return float(configuration.metrics["hamming_loss" if summary.data.multilabel else "macro_accuracy"])


def _find_best_configuration(summary: Any) -> Any:
    configurations = [configuration for configuration in summary.cells if configuration.name != NESTED]
    return (min if summary.data.multilabel else max)(
        configurations, key=lambda configuration: configuration.score.mean
    )


def _format_both_scores(summary: Any, configuration: Any) -> str:
    return f"{_get_paper_score(summary, configuration):.4f}" + f" / {configuration.score.mean:.3f}" * (
        not summary.data.multilabel
    )


def _format_with_paper_scores(case: Case, summary: Any, configurations: list[Any]) -> dict[str, str]:
    """Our score for each configuration, with the paper's in brackets where it has one."""
    printed = {name: f" ({figure:.4f})" for name, figure in case.paper.items()}
    scores = {entry.name: _get_paper_score(summary, entry) for entry in configurations}
    return {name: f"{score:.4f}{printed.get(name, '')}" for name, score in scores.items()}


def format_comparison(title: str, directories: list[Path]) -> str:
    """A table such as `glass-with-id` stands beside the paper's row `glass`."""
    printed, summaries = PRINTED[title], [rbfkit.load_result(directory).summary for directory in directories]
    cases = [
        Case(table.data.name, dict(zip(printed["columns"], figures, strict=True)), table)
        for row, figures in printed["rows"].items()
        for summary in summaries
        for table in getattr(summary, "tables", [summary])
        if f"{table.data.name}-".startswith(f"{row}-")
    ]
    if not cases:
        raise rbfkit.RbfkitError(f"{title} needs results for some of: {', '.join(printed['rows'])}.")
    build_tables = globals()[f"build_{printed['show']}_tables"]
    return "\n\n".join(map(format_markdown, build_tables(cases)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("title", choices=PRINTED)
    parser.add_argument("directories", type=Path, nargs="+", help="output directories of `rbfkit compare`")
    try:
        print(format_comparison(**vars(parser.parse_args())))
    except rbfkit.RbfkitError as error:
        parser.exit(2, f"{error}\n")
