"""The `search` block."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field

from rbfkit.errors import SettingError, format_suggestion
from rbfkit.search.ranges import to_builtin
from rbfkit.settings import Settings, ensure_sequence
from rbfkit.tasks.base import Task
from rbfkit.tasks.costs import Costs
from rbfkit.tasks.metrics import MetricName
from rbfkit.training.spec import DEFAULT_STUDENT_NODES, MAX_STUDENT_NODES

DEFAULT_INNER_FOLDS = 3
type Tree = Annotated[dict[str, Any], BeforeValidator(to_builtin)]


class SearchSpec(Settings):
    """How the inner loop looks for a network. The default search fills in the keys that are omitted.

    Parameters
    ----------
    trials : int, optional
        The number of networks to try in each outer fold.
    metric, select_by : str, optional
        The metric to report, and the metric to select by.
    costs : dict of dict, optional
        The cost of each error, as `{true class: {predicted class: cost}}`.
    positive : str, optional
        The positive class, for the estimators. A study uses `data.positive`.
    max_hidden_nodes, small_nodes : int, optional
        The maximum node counts of the model and of the small model.
    average : int, optional
        The maximum number of networks in the ensemble.
    start : list of dict, optional
        The networks to try first.
    sampler : {"tpe", "random"}, default="tpe"
        Optuna's sampler.
    prune : bool, default=True
        Whether to stop a trial early if it is worse than the best trials.
    first_look : int, optional
        The number of trials after which a family of networks can be pruned.
    max_rows, max_folds : int, optional
        The maximum numbers of rows and of inner folds that a trial uses.
    timeout : float, optional
        The seconds after which no further trial starts.

    Examples
    --------
    >>> from rbfkit import SearchSpec
    >>> SearchSpec(trials=20, metric="roc_auc").trials
    20
    """

    trials: Annotated[int | None, Field(ge=1, le=100_000)] = None
    """Networks to try in each outer fold; 40 by default. A space no larger than that is enumerated."""
    metric: MetricName | None = None
    """The score to report and to aim at; by default `cost`, `accuracy`, `hamming_loss` or `rmse`."""
    costs: Costs | None = None
    """From the true class to the predicted one, as in `{bad: {good: 5}}`. An unlisted mistake costs 1."""
    positive: Annotated[str | None, BeforeValidator(lambda name: name if name is None else str(name))] = None
    """For the estimators, what `data.positive` is in a study."""
    select_by: MetricName | None = None
    """Choose networks by this metric instead. `brier` is steadier than accuracy on few rows."""
    max_hidden_nodes: Annotated[int | None, Field(ge=1)] = None
    """The most hidden nodes in the model, over all its networks."""
    small_nodes: Annotated[int, Field(ge=0, le=MAX_STUDENT_NODES)] = DEFAULT_STUDENT_NODES
    """The most hidden nodes in a study's small model; 0 for none."""
    average: Annotated[int | None, Field(ge=1, le=100)] = None
    """Average up to this many of the best networks found; 1 by default."""
    start: Annotated[
        tuple[Tree, ...] | None, BeforeValidator(lambda v: v if v is None else ensure_sequence(v))
    ] = None
    """Networks to try first. Each must be within the space; its omitted settings are sampled."""
    sampler: Literal["tpe", "random"] = "tpe"
    """Optuna's sampler."""
    prune: bool = True
    """Stop a trial if, after an inner fold, it is worse than the best few."""
    first_look: Annotated[int | None, Field(ge=1)] = None
    """After this many trials, drop a family (a top-level choice of networks) that is much worse."""
    max_rows: Annotated[int | None, Field(ge=20)] = None
    """Search on a sample of this many rows. The chosen network is still fitted on all."""
    max_folds: Annotated[int | None, Field(ge=1)] = None
    """Search on only this many inner folds, the last. One fold of thousands of rows is enough."""
    timeout: Annotated[float | None, Field(gt=0)] = None
    """Start no trial after this many seconds of a search. The result then depends on the machine."""

    @classmethod
    def check_key(cls, key: str) -> None:
        if key == "scoring":
            raise SettingError("rbfkit calls it `metric`, as in `metric: roc_auc`.", (key,))
        super().check_key(key)

    def get_explicit_settings(self) -> dict[str, Any]:
        """Return the settings that the user set, by key."""
        return dict(self.__repr_args__())

    def resolve_defaults(self, task: Task) -> Self:
        """Return a copy with all defaults filled in. Raise SettingError for a metric that `task` lacks."""
        for key in ("metric", "select_by"):
            metric = getattr(self, key)
            if metric == "cost" and self.costs is None:
                raise SettingError("`cost` needs `costs`, as in `costs: {bad: {good: 5}}`.", ("search", key))
            if metric not in (None, *task.metrics):
                hint = format_suggestion("", [n for n in task.metrics if n in get_args(MetricName.__value__)])
                raise SettingError(f"{metric} is not for {task.kind}. {hint}", ("search", key))
        metric = self.metric or task.metrics[0]
        defaults = {"trials": 40, "metric": metric, "select_by": metric, "average": 1, "start": ()}
        return self.replace(**(defaults | self.get_explicit_settings()))
