"""Finds the columns that `encoders` names in any network of a search. They must be known to read a table."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from rbfkit.data.features import ColumnKind
from rbfkit.errors import SettingError
from rbfkit.registry.registry import Registry
from rbfkit.search.comparison_grid import apply_override, iter_configurations
from rbfkit.search.space_parser import iter_boundary_specs, parse_space
from rbfkit.settings import ensure_sequence
from rbfkit.training.spec import get_encoded_columns


def find_encoded_columns(
    network: Mapping[str, Any] | None, compare: Mapping[str, Any] | None, registry: Registry
) -> dict[str, ColumnKind]:
    """Return the type of each such column. `build_search_config` reports the invalid settings."""
    blocks = [network or {}]
    with suppress(SettingError):
        for _, overrides in iter_configurations(compare) if compare else ():
            for key, _, value in overrides:
                with suppress(SettingError):
                    blocks.append(apply_override({}, key, value))
    kinds: dict[str, ColumnKind] = {}
    for encoders in (encoders for block in blocks for encoders in _iter_encoder_blocks(block)):
        with suppress(SettingError):
            for spec in iter_boundary_specs(parse_space({"encoders": encoders}, registry)):
                kinds |= get_encoded_columns(spec)
    return kinds


def _iter_encoder_blocks(network: Any) -> Iterator[Any]:
    if isinstance(network, Mapping):
        if "encoders" in network:
            yield network["encoders"]
        for family in ensure_sequence(network.get("choose")):
            yield from _iter_encoder_blocks(family)
