"""`Settings`, the base class of every spec and component, and its validation errors."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeAliasType

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from rbfkit.errors import SettingError, format_suggestion


@dataclass(frozen=True)
class Search:
    """Declares the range or choices that `tune` searches for a component's setting.

    Parameters
    ----------
    low, high : float, default=None
        The inclusive bounds of a numeric range.
    log : bool, default=False
        Sample the range on a logarithmic scale.
    choose : tuple, default=()
        The values to choose among, instead of a range.

    Examples
    --------
    >>> from typing import Annotated
    >>> from rbfkit import Search
    >>> power: Annotated[float, Search(0.5, 4, log=True)] = 1.0
    >>> kind: Annotated[str, Search(choose=("mean", "median"))] = "mean"
    """

    low: float | None = None
    high: float | None = None
    log: bool = False
    choose: tuple[Any, ...] = ()


class ParameterDomain:
    """The base class of ranges and choices, for a clear error where a single value is required."""


class Settings(BaseModel):
    """A frozen, validated block of settings. Each field's docstring is its help."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    if not TYPE_CHECKING:  # type checkers derive the signature from the fields

        def __init__(self, /, **settings: Any) -> None:
            with translate_validation_errors():
                super().__init__(**settings)

        # Without this mark pydantic would build nested blocks by calling it, and lose their context.
        __init__.__pydantic_base_init__ = True

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            for key in data:
                cls.check_key(key)
        return data

    @model_validator(mode="wrap")
    @classmethod
    def _reject_bool_as_number(cls, data: Any, validate: Callable[[Any], Self]) -> Self:
        """Reject a boolean for a numeric field, since pydantic would read `refine: true` as 1."""
        settings = validate(data)
        for key, value in data.items() if isinstance(data, Mapping) else ():
            if isinstance(value, bool) and type(getattr(settings, key)) in (int, float):
                raise SettingError(f"expected a number, not {str(value).lower()}.", (key,))
        return settings

    @classmethod
    def check_key(cls, key: str) -> None:
        """Raise SettingError, with a suggestion, unless `key` is a setting of this class."""
        if key not in cls.model_fields:
            hint = format_suggestion(key, cls.model_fields) if cls.model_fields else "It has no settings."
            raise SettingError(f"there is no such setting. {hint}", (key,))

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with some settings changed.

        Parameters
        ----------
        **changes : dict
            New values by name. A name such as `clusterer__p` addresses a nested setting.

        Returns
        -------
        settings : Settings
            An object of the same class.
        """
        with translate_validation_errors():
            return self.model_validate(apply_overrides(self, changes))

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy, like pydantic's method, but validate `update`."""
        return self.replace(**update) if update else super().model_copy(deep=deep)

    def to_dict(self) -> dict[str, Any]:
        """Return every setting as JSON-compatible values."""
        return self.model_dump(mode="json")

    def to_yaml(self) -> str:
        """Return every setting as YAML text."""
        from rbfkit.yaml_io import format_yaml  # imported lazily, since prediction does not need it

        return format_yaml(self.to_dict())

    @classmethod
    def from_yaml(cls, text: str) -> Self:
        """Parse and validate the YAML `text`. An error names its line."""
        from rbfkit.yaml_io import parse_yaml

        document = parse_yaml(text, "YAML text")
        with document.locate_errors(), translate_validation_errors():
            return cls.model_validate(document.data)

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        fields = type(self).model_fields
        return ((key, value) for key, value in self if value != fields[key].default)

    def __str__(self) -> str:
        return repr(self)

    def __hash__(self) -> int:
        return hash(_to_hashable(dict(self)))


def ensure_sequence(value: Any) -> Any:
    """Return a list or tuple unchanged, `()` for None, and any other value in a tuple."""
    return value if isinstance(value, list | tuple) else () if value is None else (value,)


def resolve_alias(annotation: Any) -> Any:
    """Return the type that a `type` statement defines; any other annotation is returned unchanged."""
    while isinstance(annotation, TypeAliasType):
        annotation = annotation.__value__
    return annotation


def _to_hashable(value: Any) -> Any:
    if isinstance(value, dict):
        return frozenset((key, _to_hashable(part)) for key, part in value.items())
    return tuple(map(_to_hashable, value)) if isinstance(value, list | tuple) else value


def apply_overrides(block: Any, changes: Mapping[str, Any]) -> Any:
    """Return the explicitly set values of `block` with `changes` applied. Only nested specs are validated."""
    values = dict(enumerate(block) if isinstance(block, tuple | list) else block)
    nested_changes: dict[Any, dict[str, Any]] = {}
    explicit_keys = set(block.model_fields_set if isinstance(block, Settings) else values)
    for name, value in changes.items():
        head, _, nested_name = name.partition("__")
        key = int(head) if head.isdecimal() else head
        if key not in values and not (isinstance(block, dict) and not nested_name):
            hint = format_suggestion(key, values) if values else "This block is empty."
            raise SettingError(f"there is no such setting. {hint}", (key,))
        explicit_keys.add(key)
        if nested_name:
            nested_changes.setdefault(key, {})[nested_name] = value
        else:
            values[key] = value
    for key, nested in nested_changes.items():
        part = values[key]
        if isinstance(block, Settings) and key in changes:  # a component name must become an object first
            part = getattr(block.replace(**{key: part}), key)
        with translate_validation_errors(key):
            if isinstance(part, Settings):
                values[key] = part.replace(**nested)
            elif isinstance(part, tuple | list | dict):
                values[key] = apply_overrides(part, nested)
            else:
                raise SettingError(f"{part!r} has no nested settings.")
    if isinstance(block, tuple | list):
        return type(block)(values.values())
    return {key: value for key, value in values.items() if key in explicit_keys}


@contextmanager
def translate_validation_errors(*path: str | int) -> Iterator[None]:
    """Convert a ValidationError or SettingError to a SettingError whose path starts with `path`."""
    try:
        yield
    except SettingError as error:
        raise type(error)(error.message, (*path, *error.path)) from None
    except ValidationError as error:
        raise _to_setting_error(error, path) from None


def _to_setting_error(error: ValidationError, prefix: tuple[str | int, ...]) -> SettingError:
    """Convert the first error of `error`, merging those of the other members of a union."""
    details = error.errors(include_url=False)
    first, location = details[0], _get_key_path(details[0]["loc"])
    alternatives = [detail for detail in details if _get_key_path(detail["loc"]) == location]
    path, value = (*prefix, *location), first["input"]
    original = first.get("ctx", {}).get("error")
    if isinstance(original, SettingError):
        return type(original)(original.message, (*path, *original.path))
    if original is not None:
        return SettingError(str(original), path)
    if first["type"] == "missing":
        return SettingError("this setting is required. Add it.", path)
    if isinstance(value, ParameterDomain) or (isinstance(value, str) and value == "tune"):
        message = (
            "expected one value. Ranges and choices go in the `network` of a study or of RBFClassifierCV, "
            "as a dict; for a component's settings there, write `Component.tuned(...)`."
        )
        return SettingError(message, path)
    choices = first["ctx"]["expected"].split("'")[1::2] if first["type"] == "literal_error" else []
    value_repr = repr(value)[:60]
    if choices and len(alternatives) == 1:
        return SettingError(f"{value_repr} is not a choice here. {format_suggestion(value, choices)}", path)
    if first["type"] in ("model_type", "dict_type"):
        return SettingError(f"should be a block of `key: value` settings, not {value_repr}.", path)
    requirements = dict.fromkeys(detail["msg"].removeprefix("Input ") for detail in alternatives)
    return SettingError(f"{', or '.join(requirements)}, not {value_repr}.", path)


def _get_key_path(location: tuple[str | int, ...]) -> tuple[str | int, ...]:
    """Return a pydantic error's `location` without the type names that it adds for members of a union."""
    type_names = ("str", "int", "float", "bool")
    return tuple(p for p in location if isinstance(p, int) or (p.isidentifier() and p not in type_names))
