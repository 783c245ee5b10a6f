"""The table of each target's most important columns, which `optimize` and `inspect` print."""

from collections.abc import Mapping, Sequence

from rbfkit.cli.terminal import print_line, print_table
from rbfkit.study.records import ColumnEffect

MAX_LISTED_TARGETS = 10


def print_target_effects(effects_by_target: Mapping[str, Sequence[ColumnEffect]]) -> None:
    rows: list[list[object]] = []
    for target, effects in list(effects_by_target.items())[:MAX_LISTED_TARGETS]:
        for index, effect in enumerate(effects):
            low, high = f"{effect.low:.4g} at {effect.argmin}", f"{effect.high:.4g} at {effect.argmax}"
            rows.append([None if index else target, effect.column, f"{effect.importance:.3f}", low, high])
    if not rows:
        return
    print_line("")
    print_table(["target", "column", "importance", "lowest prediction", "highest"], rows, (2,))
    if len(effects_by_target) > MAX_LISTED_TARGETS:
        print_line(f"... and {len(effects_by_target) - MAX_LISTED_TARGETS:,} more; --json lists them all.")
