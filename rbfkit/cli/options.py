"""Arguments and options that several commands share."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from rbfkit.errors import RbfkitError
from rbfkit.files import decode_path

if TYPE_CHECKING:
    from rbfkit.data.features import Dialect

# The options that are keys of the `data` block. Each command declares a subset.
DATA_OPTIONS = ["target", "task", "positive", "weights", "id", "groups", "drop", "keep", "categorical"]
DATA_OPTIONS += ["text", "missing_values", "encoding", "sheet"]

StudyFile = Annotated[
    Path, Argument(metavar="STUDY", help="A study file, or a data file to use every default.")
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model.rbf.")]
DataFile = Annotated[Path, Argument(metavar="DATA", help="A CSV, TSV, ARFF, Excel, Parquet or LIBSVM file.")]


def _make_text_option(metavar: str, help: str, *flags: str) -> Any:
    """Return an option whose value is compared with text in a data file, and so is decoded as UTF-8."""
    return Option(*flags, metavar=metavar, help=help, show_default=False, parser=decode_path)


_make_column_option = partial(_make_text_option, "COLUMN")

Target = Annotated[
    list[str] | None, _make_column_option("The column to predict. Repeat it for several labels or numbers.")
]
TaskName = Annotated[
    str | None, Option(metavar="NAME", help="classification or regression, if the target could be either.")
]
TargetBounds = Annotated[
    list[str] | None,
    _make_text_option("LOW:HIGH", "The target's range, such as 0:100 or 0:. For one of several, NAME=0:100."),
]
Coverage = Annotated[
    float | None, Option(metavar="SHARE", help="Of true values that `low` to `high` should hold: 0.9.")
]
Groups = Annotated[
    str | None, _make_column_option("Keep rows that share a value of this column in one fold.")
]
Weights = Annotated[str | None, _make_column_option("A column of row weights.")]
WeightsOverride = Annotated[
    str | None,
    _make_column_option('A column of row weights: by default the one of training, and "" for none.'),
]
Id = Annotated[str | None, _make_column_option("Copy this column into the predictions.")]
Positive = Annotated[str | None, _make_text_option("CLASS", "The class to find.")]
Metric = Annotated[str | None, Option(metavar="NAME", help="The score to aim at: roc_auc, mcc, rmse, ...")]
OutputName = Annotated[
    str | None, _make_text_option("NAME", "The class, label or target to give reasons for.")
]
Drop = Annotated[list[str] | None, _make_column_option("Leave this column out. May be repeated.")]
Keep = Annotated[
    list[str] | None, _make_column_option("Use this column as it is, although a check suspects it.")
]
Categorical = Annotated[list[str] | None, _make_column_option("Read this column's values as categories.")]
Text = Annotated[list[str] | None, _make_column_option("Read this column as text, by its words.")]
MissingValues = Annotated[
    list[str] | None,
    _make_text_option("VALUE", "Read this string or number as missing. May be repeated.", "--missing-value"),
]
DataOverride = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="A table in place of the study's; to compare, many or a folder."),
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="A text file's encoding, if not UTF-8: cp1251, gbk, ...")
]
Sheet = Annotated[str | None, _make_text_option("NAME", "The workbook's sheet to read.")]
NoHeader = Annotated[bool, Option("--no-header", help="No row names the columns: they are 1, 2, ...")]
Force = Annotated[bool, Option("--force", help="Go on although a used column is all missing or unseen.")]
Plugin = Annotated[list[Path] | None, Option(metavar="FILE", help="A Python file with components.")]
OutputDirectory = Annotated[Path | None, Option(metavar="DIR", help="By default runs/<name>-<fingerprint>.")]
Jobs = Annotated[int | None, Option(min=1, metavar="N", help="Cores to use; by default all it may.")]
Trials = Annotated[int | None, Option(min=1, metavar="N", help="Trials in each search.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]
WithRows = Annotated[bool, Option("--with-rows", help="Plot every row in the report, which discloses them.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def get_data_settings(context: Context) -> dict[str, Any]:
    """Return the options that were passed, as settings of the study's `data` block."""
    settings = {key: context.params[key] for key in DATA_OPTIONS if context.params.get(key)}
    if len(settings.get("target", ())) == 1:
        settings["target"] = settings["target"][0]
    if arguments := context.params.get("target_bounds"):
        settings["target_bounds"] = _parse_target_bounds(arguments)
    if context.params["no_header"]:
        settings["header"] = False
    return settings


def _parse_target_bounds(arguments: Sequence[str]) -> Any:
    """Return the setting for one argument LOW:HIGH, or for several NAME=LOW:HIGH."""
    by_name = {}
    for argument in arguments:
        name, _, bounds = argument.rpartition("=")
        try:
            low, high = (float(bound) if bound else None for bound in bounds.split(":"))
        except ValueError:
            message = (
                f"--target-bounds must be LOW:HIGH or NAME=LOW:HIGH, such as 0:100 or 0:; got {argument!r}."
            )
            raise RbfkitError(message) from None
        by_name[name] = [low, high]
    if "" in by_name and len(arguments) > 1:
        raise RbfkitError("A repeated --target-bounds must name each target, as in NAME=0:100.")
    return by_name.get("", by_name)


def build_dialect(context: Context) -> Dialect:
    """Return the Dialect that --encoding, --sheet and --no-header specify."""
    from rbfkit.data.features import Dialect

    settings = get_data_settings(context)
    return Dialect(**{key: value for key, value in settings.items() if key in vars(Dialect())})
