"""The `rbfkit` command and its subcommands."""

from collections.abc import Callable
from typing import Annotated

import typer

from rbfkit.cli import export, models, plugins, scaffolding, studies, update
from rbfkit.cli.error_handling import with_error_handling
from rbfkit.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"rbfkit {__version__}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Train radial basis function networks, and score them by nested cross-validation.

    \b
    Examples:
      rbfkit optimize data.csv --target class
      rbfkit predict runs/data-*/model.rbf new.csv
    """


def _register_commands(*commands: Callable[..., None]) -> None:
    """Add each function as the subcommand of the same name. `--help` lists them in this order."""
    for command in commands:
        app.command()(with_error_handling(command))


_register_commands(studies.optimize, studies.compare, studies.check)
_register_commands(models.fit, models.predict, models.evaluate, models.inspect)
_register_commands(update.update, export.export, scaffolding.init)
app.command("schema")(with_error_handling(scaffolding.print_schema))

plugin_app = typer.Typer(rich_markup_mode=None)
plugin_app.callback(invoke_without_command=True)(with_error_handling(plugins.list_plugins))
plugin_app.command("new")(with_error_handling(plugins.create_plugin))
app.add_typer(plugin_app, name="plugins")
