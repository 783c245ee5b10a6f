"""The settings of a network, and of the models that combine or distill networks."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from rbfkit.components.bases import Gaussian, Laplacian
from rbfkit.components.clusterers.kmeans import KMeans
from rbfkit.components.contracts import Activation, Basis, Clusterer, Encoder, Reducer
from rbfkit.data.features import ColumnKind
from rbfkit.errors import ConflictError, SettingError
from rbfkit.gp.likelihoods import LIKELIHOODS, Likelihood, LikelihoodName
from rbfkit.network.network import Network
from rbfkit.network.nodes import Distance
from rbfkit.network.terms import Term
from rbfkit.numerics.arrays import Array
from rbfkit.numerics.steps import Step
from rbfkit.preprocessing.encoders.assignment import COLUMN_KINDS
from rbfkit.preprocessing.pipeline import TableEncoder
from rbfkit.preprocessing.transforms import Scaling
from rbfkit.registry.fields import ComponentField
from rbfkit.registry.registry import Registry
from rbfkit.settings import Search, Settings, ensure_sequence, translate_validation_errors
from rbfkit.tasks.base import LinkName, Task
from rbfkit.tasks.costs import Costs
from rbfkit.tasks.output_layer import OutputLayer

DEFAULT_STUDENT_NODES, MAX_STUDENT_NODES = 64, 2000


def _normalize_column_keys(block: Any) -> Any:
    """Return `block` with string keys, since YAML parses the column name `5` as a number."""
    if isinstance(block, Mapping):
        return {str(name): value for name, value in block.items()}
    return {} if block is None else block


class NetworkSpec(Settings):
    """One network. An omitted setting takes its default, and no setting is tuned.

    The parameters are the documented fields, passed as keywords; docs/study.md lists them. A component is an
    instance, a name, or a dict of its `name` and settings. A spec is immutable: `replace` returns a copy.

    Raises
    ------
    RbfkitError
        If a setting is unknown, invalid, or in conflict with another.

    Examples
    --------
    >>> from rbfkit import NetworkSpec
    >>> spec = NetworkSpec(hidden_nodes=20, basis="laplacian")
    >>> spec.basis.name, spec.replace(hidden_nodes=40).hidden_nodes
    ('laplacian', 40)
    """

    model_config = ConfigDict(defer_build=False)  # so that notebooks and `help` see the keywords at once

    clip: bool = True
    """Clip extreme outliers, which would dominate their column's scale, to the range of the other values."""
    max_categories: Annotated[int, Field(ge=1)] = 100
    """A column with more categories has indicators for the common ones only, and `many_levels` for all."""
    min_category_rows: Annotated[int, Field(ge=1)] = 1
    """A category with fewer training rows is treated as unseen."""
    many_levels: Annotated[Literal["means", "codes"], Search(choose=("means", "codes"))] = "means"
    """The encoding of a high-cardinality column: each category's target means, or a random code."""
    encoders: Annotated[
        dict[str, Annotated[Encoder, ComponentField(Encoder)]],
        BeforeValidator(_normalize_column_keys),
        Field(exclude_if=lambda encoders: not encoders),
    ] = {}  # noqa: RUF012  # pydantic copies a default
    """An encoder for each named column. If it is the block's only setting, the default search uses it."""
    scale: Scaling = "standard"
    """How numeric features are scaled. The indicators of categories stay 0 and 1."""
    reducers: Annotated[
        tuple[Annotated[Reducer, ComponentField(Reducer)], ...],
        BeforeValidator(ensure_sequence),
        Search(
            choose=([], ["pearson"], ["information_gain"], ["mutual_information"], ["lda"], ["relevance"])
        ),
    ] = ()
    """Reducers, run in this order."""
    expand: Annotated[bool, Search(choose=(False, True))] = False
    """Add ranks, ramps, missing-value flags, category counts, and differences of nearly equal columns."""
    ramps: Annotated[int, Field(ge=0, le=200), Search(4, 24)] = 12
    """With `expand`, about how many ramps rise between each feature's quantiles. They find thresholds."""
    learn: Annotated[int, Field(ge=0), Search(30, 120, log=True)] = 0
    """Steps on the marginal likelihood that learn the terms' feature weights and sizes, and the noise."""
    learn_rows: Annotated[int, Field(ge=32, le=5000), Search(200, 1000, log=True)] = 500
    """The batch size of `learn`. The time of a step is cubic in it."""
    prior: Annotated[float, Field(gt=0, le=10), Search(0.5, 2.5, log=True)] = 1.0
    """How freely the learned weights may differ between features."""
    likelihood: Annotated[LikelihoodName, Search(choose=("gaussian", "probit"))] = "gaussian"
    """With `learn`: least squares, a probit per class, or Student's t, which `auto` uses for heavy tails."""
    clusterer: Annotated[
        Clusterer,
        ComponentField(Clusterer),
        Search(choose=("kmeans", "scc", "fuzzy_cmeans", "k_harmonic_means")),
    ] = KMeans()
    """The algorithm that finds the centers."""
    hidden_nodes: Annotated[int | None, Field(ge=1), Search(2, 256, log=True)] = None
    """The requested number of centers; at most one for each distinct row. By default 3√rows, up to 500."""
    basis: Annotated[
        Basis,
        ComponentField(Basis),
        Search(choose=("gaussian", "laplacian", "multiquadric", "inverse_multiquadric", "thin_plate")),
    ] = Gaussian()
    """The function of distance that a hidden node outputs."""
    layers: Annotated[int, Field(ge=1, le=8), Search(1, 3)] = 1
    """Radial layers on the same centers. The last is the local one, and starts three times narrower."""
    local_basis: Annotated[Basis, ComponentField(Basis), Search(choose=("laplacian", "matern32"))] = (
        Laplacian()
    )
    """The basis of the last of several layers."""
    distance: Distance = "euclidean"
    """How a row's distance from a center is measured."""
    spread: Literal["global", "cluster", "nearest", "fixed"] = "global"
    """A node's unit of distance: that between rows, its cluster's deviations, that to other centers, or 1."""
    width: Annotated[float, Field(ge=1e-9, le=1e9), Search(0.1, 10, log=True)] = 1.0
    """Multiplies the spread."""
    linear: Annotated[bool | None, Search(choose=(False, True))] = None
    """Add a linear term, which extrapolates a trend. By default for regression and `learn`."""
    ridge: Annotated[Literal["auto"] | Annotated[float, Field(ge=0)], Search(1e-6, 10, log=True)] = "auto"
    """The weight of the penalty. 0 is ordinary least squares; `auto` estimates it from the training rows."""
    penalty: Literal["weights", "norm"] = "weights"
    """What the ridge penalizes: wᵀw, or the function's norm wᵀKw with K the basis between centers."""
    ols_nodes: Annotated[int | None, Field(ge=1), Search(2, 128, log=True)] = None
    """Keep at most this many of the clusterer's nodes, chosen by orthogonal least squares."""
    ols_tolerance: Annotated[float, Field(ge=0, lt=1), Search(1e-4, 1e-1, log=True)] = 0.0
    """Stop that selection when the next node would explain under this fraction of the target variance."""
    refine: Annotated[int, Field(ge=0), Search(100, 2000, log=True)] = 0
    """Gradient steps on the task's loss that fit centers, spreads and weights, instead of least squares."""
    decay: Annotated[float, Field(ge=0), Search(1e-3, 1, log=True)] = 0.03
    """The penalty on the weights during refinement."""
    ensemble_size: Annotated[int, Field(ge=1, le=1000), Search(1, 10)] = 1
    """Average this many networks, each with a different seed and subset of the features."""
    ensemble_features: Annotated[float, Field(gt=0, le=1), Search(0.3, 1)] = 1.0
    """The fraction of the features in each member's random subset."""
    activation: Annotated[Activation | None, ComponentField(Activation)] = None
    """From outputs to decisions and probabilities. By default `compet` or `hardlims`, by the task."""
    costs: Costs | None = None
    """Decide by least expected cost. A search sets this from `search.costs`, which has the same form."""
    link: LinkName = "auto"
    """For regression: fit the target or its log. `auto` tries the log of a skewed positive target."""
    seed: Annotated[int, Field(ge=0)] = 0
    """Changes this network's random choices, and leaves the folds as they are."""

    if TYPE_CHECKING:  # a component may be passed as a name or a dict

        def __init__(self, **settings: Any) -> None: ...

    @model_validator(mode="after")
    def _check_conflicts(self) -> Self:
        if self.penalty == "norm" and self.spread not in ("global", "fixed"):
            message = f"`norm` needs one shared spread, `global` or `fixed`; got `spread: {self.spread}`."
            raise ConflictError(message, ("penalty",))
        if self.penalty == "norm" and self.distance not in self.basis.definite:
            message = f"{self.basis.name} on {self.distance} distances has no norm. Use `weights`."
            raise ConflictError(message, ("penalty",))
        if self.refine and self.distance != "euclidean":
            raise ConflictError(f"refinement needs `distance: euclidean`; got {self.distance}.", ("refine",))
        if self.refine and self.layers > 1:
            raise ConflictError(f"refinement needs one layer; got `layers: {self.layers}`.", ("refine",))
        if self.likelihood != "gaussian" and not self.learn:
            raise ConflictError(f"{self.likelihood} needs `learn` > 0; got `learn: 0`.", ("likelihood",))
        if self.learn and (self.distance, self.spread) != ("euclidean", "global"):
            values = f"`distance: {self.distance}`, `spread: {self.spread}`"
            raise ConflictError(f"it learns the distance and spread, so omit both; got {values}.", ("learn",))
        for basis in self.bases if self.learn or self.penalty == "norm" else ():
            if self.distance not in basis.definite:
                message = f"{basis.name} is not positive definite. Use another basis."
                raise ConflictError(message, ("learn" if self.learn else "penalty",))
        return self

    @property
    def likelihood_class(self) -> type[Likelihood]:
        """The class that implements `likelihood`. Until it is resolved, `auto` is the Gaussian."""
        return LIKELIHOODS["gaussian" if self.likelihood == "auto" else self.likelihood]

    @property
    def is_double_precision(self) -> bool:
        """Whether a kernel is learned in float64 by L-BFGS, as noise-free data requires."""
        return self.likelihood_class.is_conjugate and not self.expand

    @property
    def bases(self) -> tuple[Basis, ...]:
        """The basis of each layer."""
        return (self.basis,) if self.layers == 1 else (self.basis,) * (self.layers - 1) + (self.local_basis,)

    @property
    def members(self) -> tuple[Member, ...]:
        """This network as the only member of an average."""
        return (Member(weight=1, network=self),)

    def describe_unused_settings(self, solver_reasons: Mapping[str, str]) -> list[str]:
        """Return a note for each non-default setting that the solver or other settings make ineffective."""
        reasons = dict(solver_reasons)
        if not self.expand:
            reasons["ramps"] = "without `expand`"
        if not self.learn:
            reasons |= dict.fromkeys(("learn_rows", "prior"), "without `learn`")
        if self.layers == 1:
            reasons["local_basis"] = "with one layer"
        if not self.likelihood_class.has_noise_variance:
            reasons["ridge"] = f"under the {self.likelihood}"
        values = self.model_dump(include=set(reasons), exclude_defaults=True)
        return [f"`{key}: {value}` is not used {reasons[key]}." for key, value in values.items()]

    def map_networks(self, function: Callable[[NetworkSpec], NetworkSpec]) -> NetworkSpec:
        """Return `function(self)`, for the same interface as `AverageSpec`."""
        return function(self)

    def build_network(
        self,
        encoder: TableEncoder,
        steps: tuple[Step, ...],
        terms: tuple[Term, ...],
        weights: Array,
        bias: Array,
    ) -> Network:
        """Return the network of these fitted parts, with the settings that later updates need."""
        cluster_width = self.width if self.spread == "cluster" else None
        limits = (self.max_categories, self.min_category_rows)
        return Network(encoder, steps, terms, weights, bias, self.to_dict(), *limits, cluster_width)

    def build_output_layer(self, task: Task) -> OutputLayer:
        """Return the uncalibrated output layer of `activation` and `link` for `task`."""
        return task.build_output_layer(self.activation, self.link)

    def has_same_output_layer(self, other: NetworkSpec) -> bool:
        """Return whether `other` has the same `activation`, `costs` and `link`."""
        return (self.activation, self.costs, self.link) == (other.activation, other.costs, other.link)

    def resolve_for_task(self, task: Task) -> Self:
        """Validate this spec for `task`, and return it with the default activation if it has none."""
        self.build_output_layer(task)
        if task.kind not in self.likelihood_class.task_kinds:
            raise SettingError(f"{self.likelihood} is not for {task.kind}. Omit it.", ("likelihood",))
        default = None if self.activation else task.get_default_activation()
        return self.replace(activation=default) if default else self


class Member(Settings):
    """One network of an average, with its weight."""

    weight: Annotated[float, Field(gt=0)] = 1.0
    """Its weight, relative to the other members' weights."""
    network: NetworkSpec
    """Its settings."""


class AverageSpec(Settings):
    """Networks whose raw outputs are averaged before the activation or link, which they share.

    Parameters
    ----------
    members : sequence of dict
        Each has a `network`, a `NetworkSpec` or a dict of its settings, and a positive relative `weight`,
        by default 1. All networks must have the same `activation`, `costs` and `link`.

    Examples
    --------
    >>> from rbfkit import AverageSpec
    >>> spec = AverageSpec(members=[{"network": {"width": 0.5}, "weight": 2}, {"network": {"width": 2}}])
    >>> [member.weight for member in spec.members]
    [2.0, 1.0]
    """

    members: Annotated[tuple[Member, ...], Field(min_length=1)]
    """The networks and their weights."""

    @model_validator(mode="after")
    def _check_output_layers(self) -> Self:
        if not all(member.network.has_same_output_layer(self.members[0].network) for member in self.members):
            raise SettingError("all members must have the same activation, costs and link.", ("members",))
        return self

    @property
    def activation(self) -> Activation | None:
        """The activation that all members share."""
        return self.members[0].network.activation

    def map_networks(self, function: Callable[[NetworkSpec], NetworkSpec]) -> Self:
        """Return a copy with `function` applied to each member's network."""
        members = [member.replace(network=function(member.network)) for member in self.members]
        return self.replace(members=members)

    def build_output_layer(self, task: Task) -> OutputLayer:
        """Return the uncalibrated output layer that all members share."""
        return self.members[0].network.build_output_layer(task)


type ModelSpec = NetworkSpec | AverageSpec


class DistilledSpec(Settings):
    """A small network that is fitted to the outputs of a larger model.

    Parameters
    ----------
    teacher : NetworkSpec, AverageSpec, CompositeSpec or dict
        The settings of the larger model.
    hidden_nodes : int, default=64
        The maximum node count, up to 2,000. It is also limited to one node per five rows.

    Examples
    --------
    >>> from rbfkit import DistilledSpec
    >>> DistilledSpec(teacher={"hidden_nodes": 200}, hidden_nodes=16).teacher.hidden_nodes
    200
    """

    teacher: ModelSpec | CompositeSpec
    """The larger model's settings."""
    hidden_nodes: Annotated[int, Field(ge=1, le=MAX_STUDENT_NODES)] = DEFAULT_STUDENT_NODES
    """The maximum node count. It is also limited to one node per five rows."""

    @field_validator("teacher", mode="before")
    @classmethod
    def _parse_teacher(cls, value: Any, info: ValidationInfo) -> AnySpec:
        return _parse_spec(value, info.context, excluded_key="teacher")


class TargetSpec(Settings):
    """One submodel of a `CompositeSpec`."""

    columns: Annotated[tuple[str, ...], BeforeValidator(ensure_sequence), Field(min_length=1)]
    """The names of the targets that share it."""
    network: ModelSpec | DistilledSpec
    """Its settings."""

    @field_validator("network", mode="before")
    @classmethod
    def _parse_network(cls, value: Any, info: ValidationInfo) -> AnySpec:
        return _parse_spec(value, info.context, excluded_key="targets")


class CompositeSpec(Settings):
    """Separate settings for each regression target, or for each group of targets that share a fit.

    Parameters
    ----------
    targets : sequence of dict
        Each has `columns`, the name or names of its targets, and `network`, a spec or a dict of its
        settings. Every target must occur exactly once. A group is fitted on the rows that have all of it.

    Examples
    --------
    >>> from rbfkit import CompositeSpec
    >>> cost, size = {"columns": "cost", "network": {"link": "log"}}, {"columns": ["x", "y"], "network": {}}
    >>> [target.columns for target in CompositeSpec(targets=[cost, size]).targets]
    [('cost',), ('x', 'y')]
    """

    targets: Annotated[tuple[TargetSpec, ...], Field(min_length=1)]
    """The submodels."""

    if TYPE_CHECKING:  # a submodel may be passed as a dict

        def __init__(self, *, targets: Sequence[TargetSpec | Mapping[str, Any]]) -> None: ...


type AnySpec = ModelSpec | DistilledSpec | CompositeSpec

SPEC_CLASSES_BY_KEY: dict[str, type[AnySpec]] = {
    "teacher": DistilledSpec,
    "targets": CompositeSpec,
    "members": AverageSpec,
}


def _parse_spec(value: Any, registry: Registry | None, excluded_key: str | None = None) -> AnySpec:
    """Validate `value` as the class whose key it has. No spec contains one of its own class."""
    for key, spec_class in SPEC_CLASSES_BY_KEY.items():
        if key != excluded_key and (
            isinstance(value, spec_class) or (isinstance(value, Mapping) and key in value)
        ):
            return spec_class.model_validate(value, context=registry)
    return NetworkSpec.model_validate(value, context=registry)


def get_encoded_columns(spec: AnySpec) -> dict[str, ColumnKind]:
    """Return the type as which to read each column that `encoders` names in any network of `spec`."""
    if isinstance(spec, DistilledSpec):
        return get_encoded_columns(spec.teacher)
    if isinstance(spec, CompositeSpec):
        return dict(item for target in spec.targets for item in get_encoded_columns(target.network).items())
    entries = (entry for member in spec.members for entry in member.network.encoders.items())
    return {name: COLUMN_KINDS[encoder.reads] for name, encoder in entries}


def parse_model_spec(value: AnySpec | Mapping[str, Any], registry: Registry | None = None) -> AnySpec:
    """Validate the content of `network.yaml`: one network's settings, `members`, `targets` or a `teacher`."""
    if isinstance(value, NetworkSpec | AverageSpec | DistilledSpec | CompositeSpec):
        return value
    with translate_validation_errors():
        return _parse_spec(value, registry)
