"""Read and write YAML as plain data, with the line number of every value."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.error import MarkedYAMLError, ReusedAnchorWarning, YAMLError
from ruamel.yaml.representer import SafeRepresenter

from rbfkit.decoding import transcode_to_utf8
from rbfkit.errors import ColumnError, RbfkitError, SettingError
from rbfkit.warning_filters import ignore_warnings

MAX_BYTES = 256 * 1024
MAX_VALUES = 50_000
MAX_DEPTH = 40
MAX_CHARACTERS = 1_000_000  # of keys and values, with aliases expanded

# Settings that name columns or files, which are always strings: `target: 007` is not the number 7.
STRING_KEY_PATHS = {
    *(("data", key) for key in ("target", "drop", "keep", "categorical", "groups", "path", "test", "sheet")),
    *(("data", key) for key in ("name", "positive", "weights", "id", "text")),
    *(("validation", key) for key in ("fold_column", "order_by")),
}
SYNTAX_HINT = "Indent with spaces, put a space after each colon, and close brackets and quotes."
BACKSLASH_HINT = "Put text with backslashes in single quotes."

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class YamlDocument:
    data: Any
    source: str
    line_numbers: dict[KeyPath, int]

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Prefix a SettingError or ColumnError with the file, and the line of its key or its column name."""
        try:
            yield
        except SettingError as error:
            for length in range(len(error.path), -1, -1):  # the deepest existing key
                if line := self.line_numbers.get(error.path[:length]):
                    raise RbfkitError(f"{self.source}, line {line}: {error}") from None
            raise RbfkitError(f"{self.source}: {error}") from None
        except ColumnError as error:
            for path, line in self.line_numbers.items():
                if _is_string_setting(path) and reduce(getitem, path, self.data) == error.name:
                    raise RbfkitError(f"{self.source}, line {line}: {error}") from None
            raise


def read_yaml(path: Path) -> YamlDocument:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise RbfkitError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(content) > MAX_BYTES:
        raise RbfkitError(f"{path} is over the limit of {MAX_BYTES // 1024} KiB for a YAML file.")
    try:
        utf8, _ = transcode_to_utf8(content, str(path))
    except RbfkitError:  # its hint names --encoding, which applies to data files only
        raise RbfkitError(f"{path} is not YAML text. Save it as plain text, in UTF-8.") from None
    return parse_yaml(utf8.decode(), str(path))


def parse_yaml(text: str, source: str) -> YamlDocument:
    """Parse a mapping within the size limits. `source` names the text in error messages."""
    yaml = YAML(typ="safe", pure=True)
    root = _compose_root_node(yaml, text, source)
    lines: dict[KeyPath, int] = {}
    value_count = character_count = 0

    def make_error(node: Node, message: str) -> RbfkitError:
        return RbfkitError(f"{source}, line {node.start_mark.line + 1}: {message}")

    def read_mapping(node: MappingNode, path: KeyPath) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        entries: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise make_error(key, "a key must be a scalar. Check the brackets and colons.")
            if str(key.tag).endswith(":merge"):
                for block in value.value if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(block, MappingNode):
                        raise make_error(key, "`<<` takes a block of settings, or a list of them.")
                    merged = convert(block, (*path, "<<")) | merged
            elif read_scalar(key) in entries:
                raise make_error(key, f"the key {key.value!r} is given twice. Keep one of them.")
            elif ":" in key.value and not key.style and value.value == "":
                raise make_error(key, f"{key.value[:40]!r} needs a space after its colon.")
            else:
                entries[key.value] = convert(value, (*path, key.value))
                lines[(*path, key.value)] = key.start_mark.line + 1
        return merged | entries

    def read_scalar(node: Node) -> str:
        nonlocal character_count
        character_count += len(node.value)
        if character_count > MAX_CHARACTERS:
            raise make_error(node, f"over the limit of {MAX_CHARACTERS:,} characters, with aliases expanded.")
        if re.search("[\0\ud800-\udfff]", node.value):
            raise make_error(node, f"{node.value[:40]!r} is not text. {BACKSLASH_HINT}")
        return str(node.value)

    def convert(node: Node, path: KeyPath) -> Any:
        nonlocal value_count
        value_count += 1
        if value_count > MAX_VALUES or len(path) > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
            raise make_error(node, f"over the limit of {limits}, with aliases expanded.")
        lines[path] = node.start_mark.line + 1
        if isinstance(node, MappingNode):
            return read_mapping(node, path)
        if isinstance(node, SequenceNode):
            return [convert(item, (*path, index)) for index, item in enumerate(node.value)]
        tag, is_string = str(node.tag).rpartition(":")[2], _is_string_setting(path)
        if tag == "null" and not (is_string and isinstance(path[-1], int)):
            return None
        raw_value = read_scalar(node)
        if tag not in ("int", "float", "bool") or is_string:
            return raw_value
        try:
            return yaml.constructor.construct_object(node)
        except (ValueError, LookupError) as error:
            raise make_error(node, f"{raw_value[:40]!r} is not a valid {tag}.") from error

    if root is not None and not isinstance(root, MappingNode):
        raise make_error(root, "expected settings written as `key: value`, with a space after the colon.")
    return YamlDocument({} if root is None else convert(root, ()), source, lines)


def _compose_root_node(yaml: YAML, text: str, source: str) -> Node | None:
    """Return the root node of the only non-empty document in `text`, or None."""
    # No-break and zero-width spaces, as pasted from a web page, are not white space to YAML.
    text = text.replace("\u00a0", " ").replace("\u200b", "")
    # The parser rejects a tab even as padding: after a colon, before a comment, at a line's end.
    text = re.sub(r"(?<=[:,-])\t+|(?<!\t)\t+(?= *(?:#|\r?$))", " ", text, flags=re.MULTILINE)
    try:
        with ignore_warnings(ReusedAnchorWarning):  # redefining an anchor is valid YAML
            roots = [root for root in yaml.compose_all(text) if root.value != ""]
    except MarkedYAMLError as error:
        # An unclosed bracket or quote is detected lines after it opens, so report where it opens.
        unclosed = re.search("flow (sequence|mapping)|quoted scalar|simple key", error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        hint = BACKSLASH_HINT if "escape" in str(error.problem) else SYNTAX_HINT
        location = f"{source}, line {mark.line + 1 if mark else 1}"
        raise RbfkitError(f"{location}: not valid YAML ({error.problem}). {hint}") from error
    except RecursionError:
        raise RbfkitError(f"{source} is nested beyond the limit of {MAX_DEPTH} levels.") from None
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        raise RbfkitError(f"{source} is not YAML text. Save it as plain text, in UTF-8.") from error
    if len(roots) > 1:
        line = roots[1].start_mark.line + 1
        raise RbfkitError(f"{source}, line {line}: a second document starts here. Remove the `---`.")
    return roots[0] if roots else None


class _Representer(SafeRepresenter):
    """Double-quotes strings that would be misread: a leading `?`, or spaces that need escapes."""

    def represent_scalar(self, tag: Any, value: Any, style: Any = None, anchor: Any = None) -> ScalarNode:
        style = '"' if re.search("^[?]|[\u00a0\u200b]", value) else style
        return super().represent_scalar(tag, value, style, anchor)


def format_yaml(data: Any) -> str:
    """Return `data` as YAML in block style, with the innermost collections in flow style."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.representer.ignore_aliases = lambda _: True
    yaml.width = 200
    yaml.indent(mapping=2, sequence=4, offset=2)
    text = io.StringIO()
    yaml.dump(data, text)
    return text.getvalue().replace("\u00a0", r"\u00a0").replace("\u200b", r"\u200b")


def _is_string_setting(path: KeyPath) -> bool:
    return tuple(key for key in path if not isinstance(key, int))[:2] in STRING_KEY_PATHS
