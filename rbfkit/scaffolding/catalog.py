"""Describe components as plain values, for `rbfkit plugins`, the schema and the docs."""

import ast
import inspect
import textwrap
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, product
from typing import Annotated, Any

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from rbfkit.components.contracts import HOOK_BY_KIND, Component
from rbfkit.registry.registry import Registry
from rbfkit.search.space_parser import get_declared_space
from rbfkit.settings import Settings

TYPE_DESCRIPTIONS = {
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "string": "text",
}
BOUND_OPERATORS = {"exclusiveMinimum": ">", "minimum": "≥", "exclusiveMaximum": "<", "maximum": "≤"}
TRAIT_DESCRIPTIONS = {
    "sparse": "takes sparse rows",
    "takes_numbers": "takes a target of numbers as it is",
    "definite": "allows `penalty: norm` with {} distances",
    "task": "is for {} data",
    "reads": "reads {}",
    "held_out": "is fitted on out-of-sample outputs",
}


@dataclass(frozen=True)
class SettingInfo:
    name: str
    help: str
    required: bool
    default: Any
    accepts: str
    tune: dict[str, Any] | None  # the range or choices that `tune` searches

    @property
    def tune_text(self) -> str:
        if self.tune is None:
            return ""
        if "choose" in self.tune:
            return ", ".join(map(format_yaml_scalar, self.tune["choose"]))
        return f"{self.tune['low']} to {self.tune['high']}" + (", log" if self.tune["log"] else "")


@dataclass(frozen=True)
class ComponentInfo:
    kind: str
    name: str
    package: str
    version: str
    help: str
    traits: list[str]
    settings: list[SettingInfo]


def build_catalog(registry: Registry) -> list[ComponentInfo]:
    """Return a description of every component, grouped by kind, with the built-ins first."""
    catalog = []
    for kind, entry in product(HOOK_BY_KIND, registry.entries):
        if issubclass(cls := entry.component, kind):
            description = get_help(cls), _list_traits(cls), _list_settings(cls)
            catalog.append(ComponentInfo(kind.kind, cls.name, entry.package, entry.version, *description))
    return catalog


@cache
def get_documented_fields(settings: type[Settings]) -> dict[str, FieldInfo]:
    """Return the fields of `settings`, each with its attribute docstring as its description.

    Pydantic can parse these when a class is defined, but that would add 0.1 s to every command.
    """
    fields = {key: copy(field) for key, field in settings.model_fields.items()}
    for cls in settings.__mro__[: settings.__mro__.index(Settings)]:
        with suppress(OSError, TypeError):  # a class without a source file
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
            for pair in pairwise(getattr(definition, "body", ())):
                match pair:
                    case ast.AnnAssign(ast.Name(key)), ast.Expr(ast.Constant(str(text))) if key in fields:
                        fields[key].description = fields[key].description or text
    return fields


def get_help(source: type | FieldInfo) -> str:
    """Return the first paragraph of a class's docstring, or of a field's description, on one line."""
    text = source.description if isinstance(source, FieldInfo) else source.__doc__
    return " ".join(inspect.cleandoc(text or "").partition("\n\n")[0].split())


def format_yaml_scalar(value: Any) -> str:
    """Return `value` as it is written in a study file."""
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


class _LenientSchemaGenerator(GenerateJsonSchema):
    def handle_invalid_for_json_schema(self, *_: Any) -> dict[str, Any]:
        return {}  # one plugin's unsupported type must not fail the whole schema


def build_value_schema(setting: FieldInfo) -> dict[str, Any]:
    """Return the JSON Schema of one fixed value of `setting`, with every `$ref` inlined."""
    annotation: Any = Annotated[setting.annotation, *setting.metadata, None]
    schema = TypeAdapter(annotation).json_schema(schema_generator=_LenientSchemaGenerator)
    definitions = schema.pop("$defs", {})

    def resolve_refs(part: Any) -> Any:
        if isinstance(part, dict) and "$ref" in part:
            name = part["$ref"].rpartition("/")[2]
            return resolve_refs(definitions.pop(name, {}))  # pop breaks reference cycles
        if isinstance(part, dict):
            return {key: resolve_refs(value) for key, value in part.items()}
        return [resolve_refs(item) for item in part] if isinstance(part, list) else part

    return dict(resolve_refs(schema))


def get_json_default(setting: FieldInfo) -> Any:
    default = None if setting.is_required() else setting.get_default(call_default_factory=True)
    return to_jsonable_python(default, serialize_unknown=True)


def _list_settings(component: type[Component]) -> list[SettingInfo]:
    settings = []
    for key, field in get_documented_fields(component).items():
        default, accepts = get_json_default(field), _format_accepted_values(build_value_schema(field))
        tune = to_jsonable_python(get_declared_space(field), serialize_unknown=True)
        settings.append(SettingInfo(key, get_help(field), field.is_required(), default, accepts, tune))
    return settings


def _format_accepted_values(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return ", or ".join(map(_format_accepted_values, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return " or ".join(map(format_yaml_scalar, schema.get("enum", [schema.get("const")])))
    limits = " and ".join(f"{sign} {schema[key]:g}" for key, sign in BOUND_OPERATORS.items() if key in schema)
    kind = str(schema.get("type", "anything"))
    return f"{TYPE_DESCRIPTIONS.get(kind, kind)} {limits}".strip()


def _list_traits(component: type[Component]) -> list[str]:
    values = {key: getattr(component, key, None) for key in TRAIT_DESCRIPTIONS}
    return [
        TRAIT_DESCRIPTIONS[key].format(" or ".join(value) if isinstance(value, tuple) else value)
        for key, value in values.items()
        if value
    ]
