"""Render the default search for a table as a commented study file."""

import io
import json
import os
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from rbfkit.data.columns import infer_column
from rbfkit.data.features import Dialect
from rbfkit.data.findings import format_list
from rbfkit.data.missing_values import mask_table
from rbfkit.data.readers.sources import read_table
from rbfkit.data.table import normalize_name
from rbfkit.dataset.spec import DataSpec
from rbfkit.dataset.task_inference import MAX_INFERRED_CLASSES
from rbfkit.errors import RbfkitError
from rbfkit.formatting import to_printable
from rbfkit.scaffolding.catalog import get_documented_fields, get_help, get_json_default
from rbfkit.search.ranges import to_builtin
from rbfkit.search.spec import SearchSpec
from rbfkit.settings import Settings
from rbfkit.study.plan import Plan
from rbfkit.study.spec import StudySpec, ValidationSpec
from rbfkit.training.spec import NetworkSpec

TARGET_NAMES = ("class", "target", "label")
MAX_LINE_LENGTH = 100
HEADER_COMMENT = """\
The default search for this table, written out for editing. `rbfkit check` shows what this file would do, \
and `rbfkit optimize` runs it. In `network`, any value may be a range, as in {low: 2, high: 9}, a \
{choose: [...]} or the word `tune`. `rbfkit plugins` lists the components."""
CHOICE_COMMENT = "Each choice is a whole network, which ties its settings together."
SETTING_HINTS = {"start": ["If you narrow `network`, delete the lines here that it no longer holds."]}


def guess_target(path: Path, dialect: Dialect, missing_values: Sequence[str] = ()) -> tuple[str | None, str]:
    """Return the likely target column and the reason, or `(None, "")` if the file declares its target."""
    table = read_table(path, (), (), dialect)
    if table.target is not None:
        return None, ""
    candidates = [name for name in table.columns if normalize_name(name) in TARGET_NAMES]
    if len(candidates) == 1:
        return candidates[0], f"The target {candidates[0]!r} is a guess, from the column's name."
    if not table.columns:
        raise RbfkitError(f"{path} has no header row. Add one that names the columns.")
    last = list(table.columns)[-1]
    if not candidates:
        # With no column named, `read_table` returned only the header of a text file.
        table = mask_table(read_table(path, [last], (), dialect), missing_values)
        columns = (infer_column(table, name).column for name in table.columns)
        category_counts = {column.name: len(column.categories) for column in columns if column.categories}
        if list(category_counts) == [last] and category_counts[last] <= MAX_INFERRED_CLASSES:
            return last, f"The target {last!r} is a guess: it is the last column, and the only one of text."
    raise RbfkitError(
        f"{path}: no column is clearly the target. Name it with --target, as in --target {last!r}. "
        f"The columns are {format_list(table.columns)}."
    )


def render_study_template(data: DataSpec, plan: Plan, directory: Path, guess: str) -> str:
    """Return the YAML of a study equivalent to `plan`, with paths relative to `directory`."""
    assert data.path is not None
    source = data.path.parent.resolve() / data.path.name
    is_same_drive = source.drive == directory.resolve().drive
    path = Path(os.path.relpath(source, directory.resolve())) if is_same_drive else source
    data_values = data.model_dump(mode="json", exclude_defaults=True) | {"path": path.as_posix()}

    config = plan.configurations[0].search_config
    search = config.settings.to_dict()
    # Drop starts outside the space for this table: the default search skips them, but a study rejects them.
    search["start"] = [start for start in search["start"] if config.space.find_point(start) is not None]
    if search["select_by"] == search["metric"]:  # unset, it follows an edited metric
        search["select_by"] = None
    if search["metric"] == plan.dataset.task.metrics[0]:  # unset, it follows any added costs
        search["metric"] = None
    defaults = SearchSpec().to_dict()
    search = {key: value for key, value in search.items() if value not in (defaults[key], [])}

    exclusions = [
        f"Left out {name!r}: {reason}" for name, reason in list(plan.dataset.excluded_columns.items())[:20]
    ]
    text_names = [column.name for column in plan.dataset.features.columns if column.kind == "text"]
    text_note = f"Read as text, unless listed under `categorical`: {format_list(text_names)}"
    notes = [guess, *exclusions, *[text_note] * bool(text_names)]
    suggested = ["metric", "max_hidden_nodes", "small_nodes"]
    if plan.dataset.task.name == "single-label":
        suggested.append("costs")
    study = CommentedMap(
        data=_build_settings_block(DataSpec, data_values, notes, ("drop", "groups")),
        network=_build_network_block(to_builtin(config.network_block), 2, set()),
        validation=_build_settings_block(ValidationSpec, ValidationSpec().to_dict()),
        search=_build_settings_block(SearchSpec, search, suggested=suggested),
        seed=plan.seed,
    )
    examples = {"baselines": "[linear, boosting, svc]", "compare": "{clusterer: [kmeans, scc]}"}
    fields = get_documented_fields(StudySpec)
    comments = {
        "data": [HEADER_COMMENT],
        "seed": [f"{get_help(fields[key])}\n{key}: {example}" for key, example in examples.items()],
    }
    for key in study:
        _add_comment(study, key, comments.get(key, []), 0, prefix="" if key == "data" else "\n")
    yaml, text = YAML(), io.StringIO()
    yaml.width = 2 * MAX_LINE_LENGTH
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(study, text)
    return text.getvalue()


def _build_settings_block(
    cls: type[Settings], values: Mapping[str, Any], notes: Sequence[str] = (), suggested: Sequence[str] = ()
) -> CommentedMap:
    """Return `values` with help comments, and commented-out defaults for unset `suggested` keys."""
    block, comments = CommentedMap(), list(notes)
    for key in (key for key in suggested if not values.get(key)):
        setting = get_documented_fields(cls)[key]
        comments.append(f"{get_help(setting)}\n{key}: {json.dumps(get_json_default(setting))}")
    for key, setting in get_documented_fields(cls).items():
        if values.get(key) is not None:
            block[key] = _apply_flow_style(values[key])
            _add_comment(block, key, [*comments, get_help(setting), *SETTING_HINTS.get(key, ())], indent=2)
            comments = []
    return block


def _build_network_block(network: Mapping[str, Any], indent: int, documented: set[str]) -> CommentedMap:
    """Return `network` with help comments on the keys that are not yet in `documented`, and add those."""
    if "choose" in network:
        options = [_build_network_block(option, indent + 4, documented) for option in network["choose"]]
        block = CommentedMap(choose=options)
        _add_comment(block, "choose", [CHOICE_COMMENT], indent)
        return block
    block = CommentedMap((key, _apply_flow_style(value)) for key, value in network.items())
    for key in list(network)[1:] if indent > 2 else network:  # a comment cannot go between `-` and its key
        paragraphs = [] if key in documented else [get_help(get_documented_fields(NetworkSpec)[key])]
        _add_comment(block, key, paragraphs, indent)
        documented.add(key)
    return block


def _apply_flow_style(value: Any, is_root: bool = True) -> Any:
    """Return `value` styled for one line if it fits, and otherwise for one line per item."""
    if not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        styled: Any = CommentedSeq(_apply_flow_style(item, False) for item in value)
    else:
        styled = CommentedMap((key, _apply_flow_style(part)) for key, part in value.items())
    if not is_root or len(str(value)) <= MAX_LINE_LENGTH:
        styled.fa.set_flow_style()
    return styled


def _add_comment(block: CommentedMap, key: str, texts: Sequence[str], indent: int, prefix: str = "") -> None:
    parts = (to_printable(part) for text in texts for part in text.split("\n"))
    lines = [line for part in parts for line in textwrap.wrap(part, MAX_LINE_LENGTH - indent - 2)]
    block.yaml_set_comment_before_after_key(key, before=prefix + "\n".join(lines) or None, indent=indent)
