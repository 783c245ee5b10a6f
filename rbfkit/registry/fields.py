"""A pydantic field for a component: parsed from a name, a dict or an instance, and serialized as a dict."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from pydantic_core import core_schema

from rbfkit.components.contracts import Component
from rbfkit.errors import SettingError
from rbfkit.registry.registry import Registry, load_installed_registry
from rbfkit.settings import translate_validation_errors


@dataclass(frozen=True)
class ComponentField[Kind: Component]:
    """Marks a field, as in `Annotated[Basis, ComponentField(Basis)]`.

    The validation context may be a `Registry`.
    """

    kind: type[Kind]

    def __get_pydantic_core_schema__(self, annotation: Any, _: object) -> core_schema.CoreSchema:
        schema = core_schema.with_info_plain_validator_function(
            self._validate,
            serialization=core_schema.plain_serializer_function_ser_schema(lambda value: value.to_dict()),
        )
        return schema if annotation is self.kind else core_schema.nullable_schema(schema)

    def __get_pydantic_json_schema__(self, *_: object) -> dict[str, Any]:
        return {"type": ["string", "object"], "title": self.kind.kind}

    def _validate(self, value: Any, info: core_schema.ValidationInfo) -> Kind:
        if isinstance(value, self.kind):
            return value
        return self.build(value, info.context or load_installed_registry())

    def build(self, value: Any, registry: Registry) -> Kind:
        component, settings = self.parse_spec(value, registry)
        with translate_validation_errors():
            return component.model_validate(settings)

    def parse_spec(self, value: Any, registry: Registry) -> tuple[type[Kind], dict[str, Any]]:
        """Return the class that `value` names, and its unvalidated settings."""
        settings = dict(value) if isinstance(value, Mapping) else {"name": value}
        name = settings.pop("name", None)
        if isinstance(name, type) and issubclass(name, self.kind):
            return name, settings
        if not isinstance(name, str):
            raise SettingError(
                f"expected one {self.kind.kind}: its name, or a block with `name` and its settings. "
                "To search over several, write `{choose: [...]}`."
            )
        return cast("type[Kind]", registry.find(self.kind, name).component), settings
