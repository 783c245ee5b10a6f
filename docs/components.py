"""Writes components.md from the built-in classes: `python docs/components.py`."""

from pathlib import Path

from rbfkit.components.contracts import HOOK_BY_KIND
from rbfkit.registry.registry import load_builtin_registry
from rbfkit.scaffolding.catalog import ComponentInfo, SettingInfo, build_catalog, format_yaml_scalar, get_help

INTRODUCTION = """\
# Components

The built-in clusterers, basis functions, reducers, activations and encoder. `rbfkit plugins` shows the same
with those of your [plugins](plugins.md). `python docs/components.py` writes this page from the classes.

A study gives a component by its name, or as a block with `name` and settings. The word `tune` searches the
range in a table's `tune` column.

```yaml
data: {builtin: wine}
network:
  clusterer: {name: k_harmonic_means, p: tune}
  basis: laplacian
```
"""
TITLES = {
    "clusterer": "Clusterers",
    "basis": "Bases",
    "reducer": "Reducers",
    "activation": "Activations",
    "encoder": "Encoders",
}


def render_page() -> str:
    classes = {
        (e.component.kind, e.component.name): e.component.__name__ for e in load_builtin_registry().entries
    }
    parts = [INTRODUCTION]
    for kind in HOOK_BY_KIND:
        components = [
            component for component in build_catalog(load_builtin_registry()) if component.kind == kind.kind
        ]
        shared = find_shared_settings(components)
        introduction = " Several share these settings:" if shared else ""
        parts.append(f"## {TITLES[kind.kind]}\n\n{get_help(kind)}{introduction}\n{render_table(shared)}")
        parts += [
            render_section(component, classes[component.kind, component.name], shared)
            for component in components
        ]
    return "\n".join(parts)


def find_shared_settings(components: list[ComponentInfo]) -> list[SettingInfo]:
    """Those that several components have alike, which are described once."""
    settings = [setting for component in components for setting in component.settings]
    return [s for index, s in enumerate(settings) if settings.count(s) > 1 and settings.index(s) == index]


def render_section(component: ComponentInfo, python_name: str, shared: list[SettingInfo]) -> str:
    above = ", ".join(f"`{setting.name}`" for setting in component.settings if setting in shared)
    facts = [*component.traits, f"has {above}"] if above else component.traits
    sentence = f" It {'; '.join(facts)}." if facts else ""
    specific_settings = [setting for setting in component.settings if setting not in shared]
    return (
        f"### `{component.name}`\n\n`rbfkit.{python_name}`. "
        f"{component.help}{sentence}\n{render_table(specific_settings)}"
    )


def render_table(settings: list[SettingInfo]) -> str:
    if not settings:
        return ""
    rows = [["setting", "default", "accepts", "`tune`", "meaning"]]
    rows += [
        [f"`{s.name}`", f"`{format_yaml_scalar(s.default)}`", s.accepts, s.tune_text, s.help]
        for s in settings
    ]
    header, *lines = (" | ".join(value.replace("|", r"\|") for value in row) for row in rows)
    return f"\n| {header} |\n{'|---' * 5}|\n" + "".join(f"| {line} |\n" for line in lines)


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(render_page(), encoding="utf-8")
