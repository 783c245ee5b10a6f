"""The JSON Schema of a study file. It validates each setting, but not constraints between settings."""

from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo

from rbfkit.components.contracts import HOOK_BY_KIND, Component
from rbfkit.dataset.spec import DataSpec
from rbfkit.registry.registry import Registry
from rbfkit.scaffolding.catalog import build_value_schema, get_documented_fields, get_help, get_json_default
from rbfkit.search.ranges import Range, format_setting_label
from rbfkit.search.space_parser import get_declared_space
from rbfkit.settings import Settings
from rbfkit.study.spec import StudySpec
from rbfkit.training.spec import NetworkSpec
from rbfkit.yaml_io import STRING_KEY_PATHS

Schema = dict[str, Any]
NULL_SCHEMA = {"type": "null"}


def build_study_schema(registry: Registry) -> Schema:
    """Return the schema in draft 7, which has the widest support in editors."""
    definitions: dict[str, Schema] = {}
    network = _define_searchable_settings(NetworkSpec, "network", definitions)
    definitions["network"] = _build_any_of(_build_object(network), _build_choice(_build_ref("network")))
    for kind in HOOK_BY_KIND:
        definitions[kind.kind] = _build_component_schema(kind, registry, definitions)
    study = _build_fixed_block(StudySpec)
    blocks = study["properties"]
    table = [_build_fixed_block(DataSpec, "data"), {"type": "string", "description": "The table's path."}]
    blocks["data"]["anyOf"] = [*table, {"type": "array", "minItems": 1, "items": _build_any_of(*table)}]
    blocks["network"]["anyOf"] = [_build_ref("network"), NULL_SCHEMA]
    blocks["compare"]["anyOf"] = [_build_compare_schema(network), NULL_SCHEMA]
    start = blocks["search"]["anyOf"][0]["properties"]["start"]
    start["anyOf"] = [{"type": "array", "items": _build_ref("network")}, _build_ref("network"), NULL_SCHEMA]
    for block in blocks.values():
        if NULL_SCHEMA not in block["anyOf"]:  # an empty block is the same as an absent one
            block["anyOf"].append(NULL_SCHEMA)
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "rbfkit study"}
    return header | {"description": get_help(StudySpec)} | study | {"definitions": definitions}


def _build_fixed_block(cls: type[Settings], *path: str) -> Schema:
    """Return the schema of a block whose settings cannot be searched."""
    properties: Schema = {}
    for key, setting in get_documented_fields(cls).items():
        inner = setting.annotation
        if key == "data":  # `build_study_schema` adds its alternatives
            properties[key] = {"description": get_help(setting)}
            continue
        if isinstance(inner, type) and issubclass(inner, Settings):
            properties[key] = {"description": get_help(setting), "anyOf": [_build_fixed_block(inner, key)]}
            continue
        forms = _list_value_schemas(setting)
        if (*path, key) in STRING_KEY_PATHS:  # `target: 5` names a column
            name = {"type": ["string", "number", "boolean"]}
            forms = [
                form | {"items": name} if "items" in form else form if form == NULL_SCHEMA else name
                for form in forms
            ]
        for form in [form for form in forms if "items" in form]:  # a list also accepts one value, or null
            forms += [extra for extra in (form["items"], NULL_SCHEMA) if extra not in forms]
        properties[key] = _build_setting_schema(setting, forms)
    return _build_object(properties)


def _define_searchable_settings(cls: type[Settings], prefix: str, definitions: dict[str, Schema]) -> Schema:
    """Add a definition for each setting of `cls`, since `choose` is recursive, and return their `$ref`s."""
    references = {}
    for key, setting in get_documented_fields(cls).items():
        name = f"{prefix}.{key}"
        references[key] = _build_ref(name)
        forms = _list_component_schemas(setting) or _list_value_schemas(setting)
        forms += [_build_range_schema(form) for form in forms if form.get("type") in ("integer", "number")]
        if (space := get_declared_space(setting)) is not None:
            forms.append({"const": "tune", "description": f"Search {format_setting_label(space)}."})
        definitions[name] = _build_setting_schema(setting, [*forms, _build_choice(_build_ref(name))])
    return references


def _list_component_schemas(setting: FieldInfo) -> list[Schema]:
    """Return the alternatives for a setting whose values are components, or [] for any other setting."""
    for kind in HOOK_BY_KIND:
        if kind in (setting.annotation, *get_args(setting.annotation)):
            return [_build_ref(kind.kind), *([NULL_SCHEMA] if setting.default is None else [])]
        if get_origin(setting.annotation) is tuple and kind in get_args(get_args(setting.annotation)[0]):
            return [{"type": "array", "items": _build_ref(kind.kind)}, _build_ref(kind.kind), NULL_SCHEMA]
        if get_origin(setting.annotation) is dict and kind in get_args(get_args(setting.annotation)[1]):
            return [{"type": "object", "additionalProperties": _build_ref(kind.kind)}, NULL_SCHEMA]
    return []


def _build_component_schema(kind: type[Component], registry: Registry, definitions: Schema) -> Schema:
    # If names conflict, describe the first component, which is the built-in if there is one.
    by_name: dict[str, type[Component]] = {}
    for entry in registry.entries:
        if issubclass(entry.component, kind):
            by_name.setdefault(entry.component.name, entry.component)
    components = list(by_name.values())
    names = [{"const": c.name, "description": get_help(c)} for c in components]
    forms, shared = [], dict[str, list[Schema]]()
    for index, (component, name) in enumerate(zip(components, names, strict=True)):
        # A name may contain characters that are invalid in a `$ref`.
        prefix = f"{kind.kind}.{component.name if component.name.isidentifier() else index}"
        settings = _define_searchable_settings(component, prefix, definitions)
        required = [key for key, setting in get_documented_fields(component).items() if setting.is_required()]
        if not required:
            forms.append(name)
        forms.append(_build_object({"name": name, **settings}, "name", *required))
        for key, reference in settings.items():
            shared.setdefault(key, []).append(reference)
    # `{name: {choose: [...]}, ...}` gives the same settings to each choice.
    properties = {"name": _build_choice(_build_any_of(*names))}
    properties |= {key: _build_any_of(*references) for key, references in shared.items()}
    return _build_any_of(*forms, _build_object(properties, "name"), _build_choice(_build_ref(kind.kind)))


def _build_compare_schema(network: Schema) -> Schema:
    def build_axis(value: Schema) -> Schema:
        labels = {"not": {"enum": ["choose", "low", "name"]}}
        named = {"type": "object", "additionalProperties": value, "propertyNames": labels, "minProperties": 1}
        return _build_any_of({"type": "array", "items": value, "minItems": 1}, named)

    fields = get_documented_fields(NetworkSpec)
    axes = {key: {"description": get_help(fields[key])} | build_axis(value) for key, value in network.items()}
    description = {"description": "Whole blocks, each laid over `network`."}
    axes["network"] = description | build_axis(_build_ref("network"))
    nested_keys = [key for key, setting in fields.items() if _list_component_schemas(setting)]
    return _build_object(axes) | {"patternProperties": {rf"^({'|'.join(nested_keys)})\.": build_axis({})}}


def _list_value_schemas(setting: FieldInfo) -> list[Schema]:
    schema = build_value_schema(setting)
    return list(schema.get("anyOf", [schema]))


def _build_setting_schema(setting: FieldInfo, forms: list[Schema]) -> Schema:
    default = {} if get_json_default(setting) is None else {"default": get_json_default(setting)}
    return {"description": get_help(setting)} | default | _build_any_of(*forms)


def _build_range_schema(number: Schema) -> Schema:
    log = {"type": "boolean", "description": get_help(get_documented_fields(Range)["log"])}
    return _build_object({"low": number, "high": number, "log": log}, "low", "high") | {
        "description": get_help(Range),
        "if": {"properties": {"log": {"const": True}}, "required": ["log"]},
        "then": {"properties": {"low": {"exclusiveMinimum": 0}}},
    }


def _build_choice(option: Schema) -> Schema:
    options = {"type": "array", "items": option, "minItems": 1, "description": "Search among these."}
    return _build_object({"choose": options}, "choose")


def _build_object(properties: Schema, *required: str) -> Schema:
    block = {"type": "object", "properties": properties, "additionalProperties": False}
    return block | ({"required": list(required)} if required else {})


def _build_any_of(*forms: Schema) -> Schema:
    return {"anyOf": list(forms)}


def _build_ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}
