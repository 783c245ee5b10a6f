"""Write a study's output files. `result.json` is written last, so it marks a complete directory."""

import re
from collections.abc import Mapping
from pathlib import Path

from rbfkit.api.results import Comparison
from rbfkit.api.tables import make_unique_name
from rbfkit.data.csv_writer import format_csv
from rbfkit.files import write_atomically
from rbfkit.network.model_file import serialize_model
from rbfkit.study.comparison import ComparisonOutcome
from rbfkit.study.ranking import MultiDatasetOutcome
from rbfkit.study.summary import OptimizeOutcome
from rbfkit.yaml_io import format_yaml


def write_result(directory: Path, outcome: OptimizeOutcome, with_rows: bool) -> None:
    from rbfkit.report.pages import render_optimize_report  # matplotlib is slow to import

    write_atomically(directory / "model.rbf", serialize_model(outcome.model))
    if outcome.small_model:
        write_atomically(directory / "small.rbf", serialize_model(outcome.small_model))
    write_atomically(directory / "network.yaml", format_yaml(outcome.model.settings))
    write_atomically(directory / "predictions.csv", format_csv(outcome.predictions))
    write_atomically(directory / "trials.csv", format_csv(outcome.trials))
    write_atomically(directory / "report.html", render_optimize_report(outcome, with_rows))
    write_atomically(directory / "result.json", outcome.summary.model_dump_json(indent=2) + "\n")


def write_comparison(directory: Path, outcome: ComparisonOutcome, with_rows: bool) -> None:
    from rbfkit.report.pages import render_compare_report

    comparison = Comparison(outcome.summary, outcome.trials)
    _write_files(directory, comparison, render_compare_report(outcome, with_rows))


def write_ranking(
    directory: Path, outcome: MultiDatasetOutcome, comparison: Comparison, with_rows: bool
) -> None:
    """Write a comparison on several tables, with each table's comparison in a subdirectory of `tables`."""
    from rbfkit.report.pages import render_multi_dataset_report

    # Remove the files of an earlier run on a single table.
    for stale in [directory / "result.json", *directory.glob("score_by_*.p[nd][gf]")]:
        stale.unlink(missing_ok=True)
    names: list[str] = []
    for table in outcome.tables:
        names.append(make_unique_name(re.sub(r"[^\w-]+", "_", table.summary.data.name)[:60], names))
        write_comparison(directory / "tables" / names[-1], table, with_rows)
    files = {"ranks.csv": format_csv(comparison.ranks), **render_multi_dataset_report(outcome, names)}
    _write_files(directory, comparison, files)


def _write_files(directory: Path, comparison: Comparison, files: Mapping[str, str | bytes]) -> None:
    write_atomically(directory / "comparison.csv", format_csv(comparison.table))
    write_atomically(directory / "pairs.csv", format_csv(comparison.pairs))
    write_atomically(directory / "trials.csv", format_csv(comparison.trials))
    for name, content in files.items():
        write_atomically(directory / name, content)
    write_atomically(directory / "result.json", comparison.summary.model_dump_json(indent=2) + "\n")
