"""The `plugins` and `plugins new` commands."""

import shlex
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import typer

from rbfkit.cli import options

if TYPE_CHECKING:
    from rbfkit.scaffolding.catalog import ComponentInfo

MIN_LINE_WIDTH, MAX_LINE_WIDTH = 30, 100
ComponentKind = Literal["clusterer", "basis", "reducer", "activation", "encoder"]


def list_plugins(context: typer.Context, plugin: options.Plugin = None, json: options.Json = False) -> None:
    """List every component, or start a plugin with `plugins new`.

    Each is shown with its package, when to choose it, its settings and the ranges that `tune` searches.

    \b
    Examples:
      rbfkit plugins
      rbfkit plugins --plugin my_basis.py --json
      rbfkit plugins new my-clusterer
    """
    if context.invoked_subcommand:
        return
    from rbfkit.cli.terminal import print_json, print_line, print_warning
    from rbfkit.registry.registry import format_name_conflict, load_installed_registry
    from rbfkit.scaffolding.catalog import build_catalog

    registry = load_installed_registry().with_files(plugin or [])
    components = build_catalog(registry)
    conflicts = registry.find_name_conflicts()
    if json:
        records = []
        for entries in conflicts:
            component, packages = entries[0].component, [entry.package for entry in entries]
            records.append({"kind": component.kind, "name": component.name, "packages": packages})
        catalog = list(map(asdict, components))
        print_json({"components": catalog, "broken": registry.load_errors, "clashes": records})
    else:
        for kind in get_args(ComponentKind):
            print_line(kind.upper(), "bold")
            for info in (info for info in components if info.kind == kind):
                _print_component(info)
    for package, error in registry.load_errors.items():
        print_warning(f"The plugin {package} failed to load: {error} Fix or uninstall it.")
    for entries in conflicts:
        print_warning(format_name_conflict(entries))


def _print_component(info: ComponentInfo) -> None:
    from rbfkit.cli.terminal import print_line, stdout_console
    from rbfkit.scaffolding.catalog import format_yaml_scalar

    def print_paragraph(text: str, indent: int, hanging_indent: int, style: str = "") -> None:
        width = max(min(stdout_console.width, MAX_LINE_WIDTH) - 1, MIN_LINE_WIDTH)
        wrapper = textwrap.TextWrapper(width, " " * indent, " " * hanging_indent)
        for line in wrapper.wrap(text):
            print_line(line, style)

    print_paragraph(f"{info.name}  ({info.package} {info.version})", 2, 4, "bold cyan")
    traits = "; ".join(info.traits)
    print_paragraph(f"{info.help} {traits[0].upper()}{traits[1:]}." if traits else info.help, 4, 4)
    for setting in info.settings:
        default = "(required)" if setting.required else format_yaml_scalar(setting.default)
        tune = f"; tune: {setting.tune_text}" if setting.tune else ""
        print_paragraph(f"{setting.name}: {default}  ({setting.accepts}{tune})", 4, 8, "green")
        print_paragraph(setting.help, 8, 8)
    print_line("")


def create_plugin(
    name: Annotated[Path, typer.Argument(metavar="NAME", help="The new folder, and the component's name.")],
    kind: Annotated[ComponentKind, typer.Option(help="The kind of component.")] = "clusterer",
) -> None:
    """Write a plugin package: a working component, tests and a study.

    \b
    Example:
      rbfkit plugins new my-basis --kind basis
    """
    from rbfkit.cli.terminal import print_line
    from rbfkit.scaffolding.plugin_template import create_plugin_package

    for file in create_plugin_package(name, kind):
        print_line(f"Wrote {file}")
    print_line(f"\nNext:\n  cd {shlex.quote(str(name))}")
    print_line('  pip install -e ".[test]"\n  pytest\n  rbfkit compare study.yaml')
