"""The output of `rbfkit check`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rbfkit.cli.progress import format_plan
from rbfkit.cli.terminal import print_json, print_line, print_table
from rbfkit.dataset.overview import build_overview
from rbfkit.dataset.task_descriptions import get_output_noun
from rbfkit.inspection.spec_formatting import format_family_names
from rbfkit.study.plan import Plan
from rbfkit.yaml_io import format_yaml

MAX_TABLE_ROWS, MAX_SETTING_LINES = 60, 25


def print_check(plans: Sequence[Plan], json: bool) -> None:
    """Print the columns, the search space and the findings of each plan."""
    if json:
        records = [
            asdict(build_overview(plan.dataset)) | _get_study_blocks(plan) | {"most_fits": plan.max_fit_count}
            for plan in plans
        ]
        print_json(records[0] if len(records) == 1 else records)
        return
    for plan in plans:
        if len(plans) > 1:
            print_line(f"\n{plan.dataset.name}", "bold")
        _print_plan(plan)


def _get_study_blocks(plan: Plan) -> dict[str, Any]:
    """Return the study's `network`, `compare` and `search` blocks, without unset values."""
    blocks = {key: plan.study[key] for key in ("network", "compare") if plan.study[key] is not None}
    search = {key: value for key, value in plan.study["search"].items() if value not in (None, [])}
    return blocks | {"search": search}


def _print_plan(plan: Plan) -> None:
    overview = build_overview(plan.dataset)
    columns = []
    for column in overview.columns:
        kind = column.kind if column.categories is None else f"{column.categories:,} categories"
        if column.kind == "text":
            kind = f"text, {column.categories:,} distinct"
        columns.append([column.name, kind, column.gaps or None])
    _print_truncated_table(["column", "read as", "missing"], columns, numeric_columns=[2])
    if overview.left_out:
        _print_truncated_table(["left out", "because"], list(overview.left_out.items()), numeric_columns=[])
    statistic_names = list(next(iter(overview.targets.values())))
    targets = [[name, *map(_format_flag, values.items())] for name, values in overview.targets.items()]
    _print_truncated_table([get_output_noun(plan.dataset.task), *statistic_names], targets, [1])
    print_line(_format_study_blocks(_get_study_blocks(plan)))
    print_line(format_plan(plan))
    print_line(f"At most {plan.max_fit_count:,} fits; pruning and reuse save most of them.")
    for finding in overview.findings:
        is_in_table = finding.kind == "left_out" and finding.columns[0] in overview.left_out
        if finding.level == "note" and not is_in_table:
            print_line(finding.message)
    for warning in overview.warnings:
        print_line(f"Warning: {warning}", "yellow")
    if not overview.warnings and all(finding.kind != "target_outliers" for finding in overview.findings):
        print_line("No leakage of the target, no extreme outliers, and no copies across folds.")


def _format_flag(item: tuple[str, object]) -> object:
    """Return the key for the value True, an empty string for False, and any other value unchanged."""
    key, value = item
    if isinstance(value, bool):
        return key if value else ""
    return value


def _format_study_blocks(blocks: dict[str, Any]) -> str:
    """Return `blocks` as YAML. A long `network.choose` is abbreviated to the names of its families."""
    search, network = blocks.pop("search"), blocks.get("network", {})
    text = format_yaml(blocks) if blocks else ""
    if text.count("\n") > MAX_SETTING_LINES and list(blocks) == ["network"] and list(network) == ["choose"]:
        families = "".join(f"  # {name}\n" for name in format_family_names(network["choose"]))
        text = f"network:  # a choice of these families, whose settings --json lists\n{families}"
    start_count = len(search.pop("start", ()))
    text += "search:\n" + "".join(f"  {key}: {str(value).lower()}\n" for key, value in search.items())
    return f"{text}  # and {start_count} settings to start from\n" if start_count else text


def _print_truncated_table(header: list[str], rows: Sequence[Any], numeric_columns: list[int]) -> None:
    print_table(header, rows[:MAX_TABLE_ROWS], numeric_columns)
    omitted_count = len(rows) - MAX_TABLE_ROWS
    print_line(f"... and {omitted_count:,} more; --json lists them all.\n" if omitted_count > 0 else "")
