"""The settings of a study."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, PlainSerializer, WrapValidator, model_validator

from rbfkit.dataset.spec import DataSpec
from rbfkit.errors import SettingError
from rbfkit.network.model import DEFAULT_COVERAGE
from rbfkit.registry.registry import Registry, load_installed_registry
from rbfkit.search.space_parser import parse_space
from rbfkit.search.spec import DEFAULT_INNER_FOLDS, SearchSpec, Tree
from rbfkit.settings import Settings, ensure_sequence, translate_validation_errors
from rbfkit.study.baselines import BaselineName


class ValidationSpec(Settings):
    """How rows are split into training and test folds.

    Parameters
    ----------
    outer, inner : int, default=5 and 3
        The number of folds that score the selected model, and that select it in each outer training set.
    repeats : int, default=1
        The number of repetitions, each with different outer folds.
    fold_column, order_by : str, optional
        A column that assigns the outer folds, or a time column for forward-chaining folds. Set at most one.
    duplicates : {"together", "independent"}, default="together"
        Whether duplicate rows stay in one fold.
    coverage : float, optional
        The nominal coverage of the prediction intervals, for regression.

    Examples
    --------
    >>> from rbfkit import ValidationSpec
    >>> ValidationSpec(outer=10, repeats=2).inner
    3
    """

    outer: Annotated[int, Field(ge=2)] = 5
    """The folds that give the score."""
    inner: Annotated[int, Field(ge=2)] = DEFAULT_INNER_FOLDS
    """The folds, within each outer training set, that choose the network."""
    repeats: Annotated[int, Field(ge=1, le=10_000)] = 1
    """How often to repeat it all, on other outer folds."""
    fold_column: str | None = None
    """A column that names each row's outer fold."""
    order_by: str | None = None
    """A column of times. Every fold, inner ones too, then trains on rows earlier than its test rows."""
    duplicates: Literal["together", "independent"] = "together"
    """Whether duplicate rows stay in one fold. Splitting them inflates the score."""
    coverage: Annotated[float, Field(gt=0, lt=1)] = DEFAULT_COVERAGE
    """For regression: the fraction of true values that the outer folds' intervals aim to cover."""

    @model_validator(mode="after")
    def _check_single_split_scheme(self) -> Self:
        if self.fold_column is not None and self.order_by is not None:
            raise SettingError("give `fold_column` or `order_by`, not both.", ("order_by",))
        return self


def _validate_data_blocks(value: Any) -> Any:
    """Validate one `data` block or a list of them. A pydantic union would report errors for both forms."""

    def validate_block(block: Any, *path: int) -> DataSpec:
        with translate_validation_errors(*path):
            return DataSpec.model_validate({"path": block} if isinstance(block, str | Path) else block)

    if not isinstance(value, list | tuple):
        return validate_block(value)
    if not value:
        raise SettingError("the list is empty. Name at least one table.")
    return tuple(validate_block(block, index) for index, block in enumerate(value))


def _normalize_baselines(value: Any) -> Any:
    """Return a sequence whose items are names, estimators or `{name: estimator}` mappings."""
    if isinstance(value, Mapping):
        return [{name: estimator} for name, estimator in value.items()]
    return None if value is None else ensure_sequence(value)


def _validate_baseline(value: Any, validate: Callable[[Any], Any]) -> Any:
    estimators = value.values() if isinstance(value, Mapping) else [value]
    is_estimator = all(hasattr(item, "fit") and hasattr(item, "get_params") for item in estimators)
    return value if is_estimator else validate(value)


def _serialize_baseline(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(name): repr(estimator) for name, estimator in value.items()}
    return str(value)


type Baseline = Annotated[
    BaselineName, WrapValidator(_validate_baseline), PlainSerializer(_serialize_baseline)
]


class StudySpec(Settings):
    """Data, a space of networks, and how to search and score it.

    Each parameter is a block of a study file, and accepts the same content as dicts and lists.

    Parameters
    ----------
    data : DataSpec, dict, or list of these
        The table and the roles of its columns. Only `compare` accepts a list.
    network : NetworkSpec or dict, optional
        The search space. The default is derived from the shape of the data.
    validation : ValidationSpec or dict, optional
        The outer and inner folds.
    search : SearchSpec or dict, optional
        The budget and metric of the inner loop.
    compare : dict, optional
        For `compare`: the values of each `network` setting to combine.
    baselines : list of str or estimators, or dict of estimators, optional
        Other methods to score on the same folds.
    plugins : list of path-like, optional
        Python files that define components.
    seed : int, default=0
        The seed of the folds and of all fits.

    Examples
    --------
    >>> from rbfkit import Range, StudySpec
    >>> study = StudySpec(data={"builtin": "iris"}, network={"hidden_nodes": Range(3, 30)})
    >>> study.network
    {'hidden_nodes': {'low': 3, 'high': 30}}
    """

    model_config = ConfigDict(defer_build=False)  # so that notebooks and `help` see the keywords at once

    data: Annotated[DataSpec | tuple[DataSpec, ...], BeforeValidator(_validate_data_blocks)] = DataSpec()
    """Where the table is and what its columns are for. `compare` also takes a list of them."""
    network: Tree | None = None
    """A network's settings, any of which may be a range, a `choose` or `tune`. Else the default search."""
    validation: ValidationSpec = ValidationSpec()
    """How rows are split into folds."""
    search: SearchSpec = SearchSpec()
    """How the inner loop searches."""
    compare: Tree | None = None
    """For `rbfkit compare`: settings of `network`, each with a list of values or a block of named ones."""
    baselines: Annotated[tuple[Baseline, ...] | None, BeforeValidator(_normalize_baselines)] = None
    """Methods to score on the same folds; in `optimize` by default `linear` and `boosting`, if cheap."""
    plugins: Annotated[tuple[Path, ...], BeforeValidator(ensure_sequence)] = ()
    """Python files with components, relative to the study file."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Decides the folds and every random choice."""

    if TYPE_CHECKING:  # the constructor also accepts dicts for blocks, and ranges for values

        def __init__(self, **settings: Any) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_blocks(cls, value: Any) -> Any:
        """Treat a null block, which results from commenting out its lines, as absent."""
        if not isinstance(value, dict):
            return value
        return {key: item for key, item in value.items() if item is not None or key not in cls.model_fields}

    @model_validator(mode="after")
    def _check_space_and_folds(self) -> Self:
        registry = self.load_registry()
        if self.network is not None:
            with translate_validation_errors("network"):
                parse_space(self.network, registry)
        has_test_set = any(table.test for table in ensure_sequence(self.data))
        if has_test_set and self.validation.fold_column is not None:
            raise SettingError("`data.test` takes the place of outer folds.", ("validation", "fold_column"))
        return self

    @property
    def table(self) -> DataSpec:
        """The `data` block of a study that has one table."""
        assert isinstance(self.data, DataSpec)
        return self.data

    def get_baselines_by_name(self) -> dict[str, Any]:
        """Return the baselines by name. An unnamed estimator gets the name of its class."""
        by_name: dict[str, Any] = {}
        entry: Any
        for entry in self.baselines or ():
            if not isinstance(entry, Mapping):
                entry = {entry if isinstance(entry, str) else type(entry).__name__: entry}
            for name, baseline in entry.items():
                if by_name.setdefault(str(name), baseline) is not baseline and by_name[str(name)] != baseline:
                    message = f"two are called {name}. Name each, as in `{{'first': ...}}`."
                    raise SettingError(message, ("baselines",))
        return by_name

    def load_registry(self) -> Registry:
        """Return the registry of the installed components and the components in `plugins`."""
        return load_installed_registry().with_files(self.plugins)
