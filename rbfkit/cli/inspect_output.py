"""The terminal output of `rbfkit inspect`."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from rbfkit.cli.effects import print_target_effects
from rbfkit.cli.terminal import print_line, print_table, print_warning, print_wrapped, to_safe_text
from rbfkit.inspection.prototypes import Prototype, format_profile
from rbfkit.inspection.spec_formatting import format_count, format_spec, format_terms
from rbfkit.inspection.text_profiles import TextProfile
from rbfkit.inspection.views import ModelView, RowView

MAX_LISTED_COLUMNS, MAX_LISTED_NETWORKS, MAX_FIELD_WIDTH = 30, 10, 44
MAX_TERM_LINES = 30


def print_model_view(view: ModelView) -> None:
    for note in view.notes:
        print_warning(note)
    print_line(f"{format_count(view.hidden_nodes, 'hidden node')}, {view.predicts}", "bold")
    print_wrapped(view.disclosure, "yellow" if view.holds_rows else "")
    is_ensemble = len(view.networks) > 1
    for index, network in enumerate(view.networks[:MAX_LISTED_NETWORKS]):
        details = f"{index} (weight {network.weight:.0%}, {format_count(network.hidden_nodes, 'node')})"
        label = f"Network {details}" if is_ensemble else "Network"
        label += f" for {_format_column_names(network.targets)}" if network.targets else ""
        print_wrapped(f"{label}: {format_spec(network.settings)}")
    if len(view.networks) > MAX_LISTED_NETWORKS:
        print_line(f"and {format_count(len(view.networks) - MAX_LISTED_NETWORKS, 'more network')}")
    total = format_count(len(view.used_columns) + len(view.unused_columns), "column")
    print_wrapped(f"Uses {len(view.used_columns):,} of {total}: {_format_column_names(view.used_columns)}")
    print_target_effects(view.effects)
    _print_terms(view.terms)
    for node in view.nodes:
        suffix = f" (network {node.network})" if is_ensemble else ""
        rows = f"nearest to {node.share * 100:.3g}% of the rows" if node.share else "with no rows of its own"
        print_wrapped(f"\nNode {node.node}{suffix}, {rows}, speaks for {node.speaks_for}", "bold")
        _print_node_features(node, {})
    if len(view.nodes) < view.hidden_nodes or len(view.nodes[0].features) < len(view.used_columns):
        print_wrapped(
            f"\nShown: {len(view.nodes):,} of {format_count(view.hidden_nodes, 'node')}, each with the "
            "columns that most set it apart. For more, use --nodes, --features or --json.",
            "dim",
        )


def print_row_view(view: RowView) -> None:
    print_wrapped(f"Row {view.row} is given {view.words}", "bold")
    novelty = "unlike the training rows" if view.distance > 1 else "among the training rows"
    print_line(f"Distance {view.distance:.3g}: {novelty}\n")
    rows = [[reason.column, reason.value, reason.effect] for reason in view.reasons]
    print_table(["column", "this row", "effect, against a typical row"], rows)
    if not view.nodes:
        print_line("\nNo node is near this row.")
    for node in view.nodes:
        record = next(record for record in view.pushes if record["node"] == node.node)
        print_wrapped(f"\nThe row is near node {node.node}, which speaks for {node.speaks_for}", "bold")
        print_line(f"  The node adds {record['push']:+.3g} to the output for {record['class']}.")
        _print_node_features(node, view.cells)


def _print_terms(records: Sequence[Mapping[str, Any]]) -> None:
    """Print a line of the most influential terms for each text column and output."""
    rows = []
    for names, group in groupby(records, key=lambda record: (record["column"], record["output"])):
        effects = {record["term"]: record["effect"] for record in group}
        raising = [term for term, effect in effects.items() if effect > 0]
        lowering = [term for term, effect in reversed(effects.items()) if effect < 0]
        rows.append([*names, format_terms(raising), format_terms(lowering)])
    if rows:
        print_line("")
        print_table(["text", "output", "is raised by", "is lowered by"], rows[:MAX_TERM_LINES])
    if len(rows) > MAX_TERM_LINES:
        print_line(f"... and {len(rows) - MAX_TERM_LINES:,} more; --json lists them all.")


def _format_column_names(names: Sequence[str]) -> str:
    text, omitted_count = ", ".join(names[:MAX_LISTED_COLUMNS]), len(names) - MAX_LISTED_COLUMNS
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


def _print_node_features(node: Prototype, row_values: Mapping[str, str]) -> None:
    """Print an aligned line for each feature of `node`, ending in its entry in `row_values`, if any."""
    rows = [(to_safe_text(item.column), to_safe_text(format_profile(item))) for item in node.features]
    # A list of terms fills its line, so it is neither aligned nor followed by the row's value.
    aligned = [
        row[1].cell_len
        for item, row in zip(node.features, rows, strict=True)
        if not isinstance(item, TextProfile)
    ]
    lengths = [name.cell_len for name, _ in rows], aligned
    widths = [min(MAX_FIELD_WIDTH, max(field_lengths, default=0)) for field_lengths in lengths]
    for feature, row in zip(node.features, rows, strict=True):
        fields = [text.plain + " " * (width - text.cell_len) for text, width in zip(row, widths, strict=True)]
        if row_values and not isinstance(feature, TextProfile):
            fields.append(f"this row: {row_values[feature.column]}")
        print_line("  " + "  ".join(fields).rstrip())
