"""The `compare` block: each combination of its values is a set of overrides of the `network` block."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from rbfkit.errors import SettingError
from rbfkit.search.ranges import format_setting_label

MAX_CONFIGURATIONS = 500

Override = tuple[str, str | int, Any]  # a key of `compare`, an index or name within it, and its value


def iter_configurations(compare: Mapping[str, Any]) -> Iterator[tuple[dict[str, str], list[Override]]]:
    """Yield each configuration's labels, by key of `compare`, and its overrides."""
    axes = [_parse_axis(key, values) for key, values in compare.items()]
    if not 2 <= (count := math.prod(map(len, axes))) <= MAX_CONFIGURATIONS:
        example = "`compare: {clusterer: [kmeans, scc]}`"
        message = f"expected 2 to {MAX_CONFIGURATIONS} combinations, as in {example}; got {count:,}."
        raise SettingError(message, ("compare",))
    for combination in itertools.product(*axes):
        labels, overrides = zip(*combination, strict=True)
        yield dict(zip(compare, labels, strict=True)), list(overrides)


def _parse_axis(key: str, values: Any) -> list[tuple[str, Override]]:
    if isinstance(values, Mapping) and not values.keys() & {"choose", "low", "name"}:
        return [(label, (key, label, value)) for label, value in values.items()]
    if not isinstance(values, list):
        raise SettingError("expected a list of values, or a block that names each.", ("compare", key))
    labels = [format_setting_label(value) for value in values]
    return [
        (f"{label} #{index + 1}" if labels.count(label) > 1 else label, (key, index, value))
        for index, (label, value) in enumerate(zip(labels, values, strict=True))
    ]


def apply_override(block: Any, key: str, value: Any) -> Any:
    """Return `block` with `key` set to `value` in each of its options.

    A dotted `key`, such as `clusterer.p`, sets a nested setting. The key `network` merges an entire block.
    """
    if isinstance(block, Mapping) and "choose" in block:
        return {"choose": [apply_override(option, key, value) for option in block["choose"]]}
    if key == "network":
        if not isinstance(value, Mapping):
            raise SettingError(f"expected a block of `key: value` settings, not {value!r}.")
        if isinstance(value.get("choose"), list):
            return {"choose": [apply_override(block, key, option) for option in value["choose"]]}
        return {**block, **value}
    head, _, tail = key.partition(".")
    if isinstance(block, list) and head.isdecimal() and int(head) < len(block):
        steps = list(block)
        steps[int(head)] = apply_override(block[int(head)], tail, value) if tail else value
        return steps
    block = {"name": block} if isinstance(block, str) else block
    if head == "encoders" and isinstance(block, Mapping):
        block = {**block, head: block.get(head) or {}}
    if not isinstance(block, Mapping) or (tail and head not in block):
        raise SettingError(f"`network` has nothing that holds {key!r}. Name the component there first.")
    return {**block, head: apply_override(block[head], tail, value) if tail else value}
