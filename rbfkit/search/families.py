"""The families of network in the default search. No single family is best on all datasets."""

from dataclasses import dataclass, field
from typing import Any, Self

from rbfkit.data.features import Column
from rbfkit.dataset.dataset import Dataset
from rbfkit.gp.likelihoods import LIKELIHOODS
from rbfkit.numerics.arrays import issparse
from rbfkit.preprocessing.encoders.base import MAX_ENCODING_TARGETS
from rbfkit.preprocessing.encoders.target_mean import CODE_LENGTH
from rbfkit.preprocessing.encoders.text import COMPONENT_COUNT
from rbfkit.training.solvers.gaussian_process import MAX_FLOAT64_ROWS
from rbfkit.training.spec import NetworkSpec

SettingsDict = dict[str, Any]

MAX_EXACT_ROWS = 3000  # up to this row count, each row is a center, except in the refined family
MAX_LEARNED_EXACT_ROWS = 36_000  # above this, the solver recomputes most of the kernel in each iteration
MAX_UNREDUCED_FEATURES = 1000
PEARSON_REDUCERS = [{"name": "pearson", "n_features": MAX_UNREDUCED_FEATURES}]  # keeps sparse rows sparse
MUTUAL_INFO_REDUCERS = [{"name": "mutual_information"}]
MAX_ONE_HOT_CATEGORIES = NetworkSpec().max_categories
MAX_LEARNED_CATEGORIES = 40  # a learned kernel's `max_categories`
MAX_PROBIT_OUTPUTS = 6  # each class or label needs a separate solve
MAX_CENTER_ELEMENTS = 25_000_000  # rows × features, for a learned kernel with all rows as centers
MAX_EXPANDED_ELEMENTS = 100_000_000  # the ramp count is reduced to keep the expanded matrix below this


def count_encoded_features(dataset: Dataset) -> int:
    """Return the number of features after encoding, approximately."""
    return sum(map(_count_column_features, dataset.features.columns))


def _count_column_features(column: Column) -> int:
    if column.kind == "text":
        return 2  # a score and a number; `expand` adds the components
    count = len(column.dictionary) or 1
    return count if count <= MAX_ONE_HOT_CATEGORIES else MAX_ENCODING_TARGETS


@dataclass(frozen=True)
class DatasetShape:
    row_count: int
    feature_count: int
    numeric_count: int  # columns
    high_cardinality_count: int  # columns
    text_count: int  # columns
    output_count: int
    is_per_class: bool
    supports_probit: bool
    is_noise_free: bool
    is_sparse: bool
    max_nodes: int | None  # `max_hidden_nodes`

    @classmethod
    def from_dataset(cls, dataset: Dataset, max_nodes: int | None) -> Self:
        columns = dataset.features.columns
        category_counts = [len(column.dictionary) for column in columns if column.kind != "text"]
        return cls(
            row_count=len(dataset),
            feature_count=count_encoded_features(dataset),
            numeric_count=category_counts.count(0),
            high_cardinality_count=sum(count > MAX_ONE_HOT_CATEGORIES for count in category_counts),
            text_count=len(columns) - len(category_counts),
            output_count=len(dataset.task.output_names),
            is_per_class=dataset.task.is_clustered_per_class,
            supports_probit=dataset.task.kind in LIKELIHOODS["probit"].task_kinds,
            is_noise_free=dataset.task.can_be_noise_free,
            is_sparse=issparse(dataset.features.values),
            max_nodes=max_nodes,
        )

    @property
    def is_small(self) -> bool:
        return self.row_count <= 1000

    @property
    def is_large(self) -> bool:
        return self.row_count > MAX_EXACT_ROWS

    @property
    def can_densify(self) -> bool:
        """Whether the matrix is dense, or small enough to convert to dense."""
        return not self.is_sparse or self.row_count * self.feature_count <= 10_000_000

    @property
    def is_high_dimensional(self) -> bool:
        """Whether there are enough features for irrelevant ones to matter, and enough rows to find them."""
        return self.can_densify and self.feature_count >= (100 if self.is_small else 20)

    @property
    def reducer_choices(self) -> list[list[SettingsDict]]:
        if not self.can_densify:
            return [[], PEARSON_REDUCERS]
        choices = [[], _make_metric_reducers({"choose": [1, 3]}, {"choose": [1.0, 0.5]})]
        return [*choices, MUTUAL_INFO_REDUCERS] if self.is_high_dimensional else choices

    def make_center_settings(self, node_count: int) -> SettingsDict:
        node_count = min(node_count, self.max_nodes or node_count)
        clusterer = "random" if node_count >= min(self.row_count, 500) else "kmeans"
        return {"clusterer": clusterer, "hidden_nodes": node_count}

    @property
    def kernel_ridge_settings(self) -> SettingsDict:
        is_exact = self.can_densify and not self.is_large
        node_count = self.row_count if is_exact else min(1000, max(50, 10_000_000 // self.feature_count))
        return self.make_center_settings(node_count) | {"penalty": "norm"}


@dataclass(frozen=True)
class NetworkFamily:
    space: SettingsDict
    initial_starts: list[SettingsDict]  # tried before the family can be pruned
    additional_starts: list[SettingsDict] = field(default_factory=list)


def build_learned_families(shape: DatasetShape) -> list[NetworkFamily]:
    """Return the learned kernels, for tables with thresholds, categories, missing values and noise."""
    gaussian = {"likelihood": "gaussian", "basis": "matern52", "layers": 3}
    primary: SettingsDict = gaussian | {"ramps": 6}
    variants = [primary]
    if shape.supports_probit and shape.output_count <= MAX_PROBIT_OUTPUTS:
        variants.insert(0, {"likelihood": "probit", "basis": "matern32", "layers": 2, "ramps": 12})
    elif not shape.supports_probit:
        variants.append({"likelihood": "auto", "basis": "matern32", "layers": 2, "ramps": 20, "prior": 1.5})
    can_use_all_rows = shape.row_count <= MAX_LEARNED_EXACT_ROWS and not shape.max_nodes
    if shape.high_cardinality_count and shape.is_large and can_use_all_rows:
        variants.append(gaussian | {"layers": 2, "ramps": 6, "many_levels": "codes"})
    families = [_build_expanded_family(shape, variant, variant is primary) for variant in variants]
    if shape.is_noise_free and shape.feature_count <= 50:
        families.append(_build_surrogate_family(shape))
    return families


def _build_surrogate_family(shape: DatasetShape) -> NetworkFamily:
    """Return the family for smooth functions with little noise, to which ramps would only add kinks."""
    is_tiny = shape.row_count <= 300
    bases = ["gaussian", "matern52"] if is_tiny else ["gaussian"]
    links = ["identity", "auto"]
    space: SettingsDict = {"learn": 100, "learn_rows": 300} if is_tiny else {"learn": 50, "learn_rows": 200}
    space |= {"expand": False, "prior": 5}
    space |= shape.make_center_settings(shape.row_count if shape.row_count <= MAX_FLOAT64_ROWS else 1000)
    space |= {"basis": {"choose": bases}, "link": {"choose": links}}
    starts = [{"expand": False, "basis": basis, "link": link} for basis in bases for link in links]
    return NetworkFamily(space, starts[:1], starts[1:])


def _build_expanded_family(shape: DatasetShape, variant: SettingsDict, is_primary: bool) -> NetworkFamily:
    """Return a learned kernel on expanded features.

    Only a trial shows whether all rows are better centers than a sample, so the family that `is_primary`
    tries both before any family is pruned. Codes only identify the rows that have the same category, so they
    use all rows wherever possible.
    """
    row_count, uses_codes = shape.row_count, variant.get("many_levels") == "codes"
    numeric_count = min(shape.numeric_count, MAX_UNREDUCED_FEATURES)
    max_features = min(MAX_UNREDUCED_FEATURES, MAX_EXPANDED_ELEMENTS // row_count)
    max_ramps = max_features // max(numeric_count, 1) - 2  # each column also has its value and its rank
    ramp_count = min(variant["ramps"], max_ramps) if max_ramps >= 3 else 0
    feature_count = min(shape.feature_count, MAX_UNREDUCED_FEATURES) + numeric_count * (1 + ramp_count)
    feature_count += COMPONENT_COUNT * shape.text_count
    if uses_codes:
        feature_count += CODE_LENGTH * shape.high_cardinality_count
    space = variant | {"expand": True, "ramps": ramp_count, "max_categories": MAX_LEARNED_CATEGORIES}
    space["reducers"] = PEARSON_REDUCERS if shape.feature_count > MAX_UNREDUCED_FEATURES else []
    if row_count > 6000:
        space |= {"learn": 100, "learn_rows": 800}
    else:
        space |= {"learn": 60, "learn_rows": 350 if shape.is_small else 500}

    can_use_all = row_count <= MAX_LEARNED_EXACT_ROWS and row_count * feature_count <= MAX_CENTER_ELEMENTS
    prefers_all = row_count <= 15_000 or uses_codes
    if shape.max_nodes or not shape.is_large or (can_use_all and prefers_all):
        space |= shape.make_center_settings(row_count)
        return NetworkFamily(space, [space])
    if not can_use_all:
        is_expensive = row_count > 200_000 or variant["likelihood"] == "probit"
        space |= shape.make_center_settings(1000 if is_expensive else 2000)
        return NetworkFamily(space, [space])
    node_counts = [1000, row_count]
    space |= {"clusterer": "random", "hidden_nodes": {"choose": node_counts}}
    starts = [space | {"hidden_nodes": count} for count in node_counts]
    return NetworkFamily(space, starts) if is_primary else NetworkFamily(space, starts[:1], starts[1:])


def build_euclidean_family(shape: DatasetShape) -> NetworkFamily:
    """Return kernel ridge regression on Euclidean distances, for measurements and feature combinations."""
    scales = ["standard", "minmax", "quantile"] if shape.can_densify else ["standard", "minmax"]
    space = {
        "scale": {"choose": scales},
        "reducers": {"choose": shape.reducer_choices},
        **shape.kernel_ridge_settings,
        "basis": {"choose": ["gaussian", "laplacian"]},
        "width": {"low": 0.25, "high": 4.0, "log": True},
    }

    def make_start(scale: str, reducers: list[SettingsDict], basis: str, width: float) -> SettingsDict:
        return {"scale": scale, "reducers": reducers, "basis": basis, "width": width}

    initial, additional = [make_start("standard", [], "gaussian", 0.6)], []
    if shape.is_high_dimensional:
        initial.append(make_start("standard", MUTUAL_INFO_REDUCERS, "gaussian", 0.45))
    if shape.can_densify:
        initial.append(make_start("standard", _make_metric_reducers(1, 1.0), "laplacian", 2.0))
    else:
        initial.append(make_start("minmax", PEARSON_REDUCERS, "gaussian", 0.8))
    if shape.is_sparse or not shape.is_large:
        additional.append(make_start("minmax", [], "gaussian", 0.6))
    if shape.can_densify and not shape.is_large:
        additional += [
            make_start("standard", _make_metric_reducers(3, 1.0), "gaussian", 0.5),
            make_start("quantile", [], "gaussian", 0.6),
            make_start("standard", _make_metric_reducers(1, 0.5), "gaussian", 0.7),
        ]
    if shape.can_densify and shape.is_small:
        additional.append(make_start("standard", [], "gaussian", 1.8))
        additional.append(make_start("standard", _make_metric_reducers(3, 1.0), "laplacian", 2.0))
    return NetworkFamily(space, initial, additional)


def build_manhattan_family(shape: DatasetShape) -> NetworkFamily:
    """Return the Laplacian on Manhattan distances, a product kernel, for skewed, unrelated features."""
    relevance = [{"name": "relevance", "rounds": 1}]
    space = {
        "scale": {"choose": ["quantile", "standard"]},
        "reducers": {"choose": [[], relevance]},
        **shape.kernel_ridge_settings,
        "basis": "laplacian",
        "distance": "manhattan",
        "width": {"low": 0.2, "high": 3.0, "log": True},
    }

    def make_start(scale: str, reducers: list[SettingsDict], width: float) -> SettingsDict:
        return {"scale": scale, "reducers": reducers, "distance": "manhattan", "width": width}

    additional = [] if shape.is_large else [make_start("standard", [], 0.5)]
    if shape.is_small:
        additional.append(make_start("standard", relevance, 1.2))
    return NetworkFamily(space, [make_start("quantile", relevance, 0.6)], additional)


def build_refined_family(shape: DatasetShape) -> NetworkFamily:
    """Return small networks refined by gradient descent, for many rows, sharp boundaries or a size limit.

    A step costs nodes × (features + labels), so a very wide table is reduced first. Sharp boundaries benefit
    from a long schedule, if there are enough rows to resolve them and steps are cheap.
    """
    reducers: list[SettingsDict] = []
    if shape.feature_count > MAX_UNREDUCED_FEATURES:
        reducers = MUTUAL_INFO_REDUCERS if shape.can_densify else PEARSON_REDUCERS
    node_cost = shape.feature_count + (0 if shape.is_per_class else shape.output_count)
    max_nodes = max(32, min(shape.row_count // 16, 800, 40_000 // node_cost))
    max_nodes = min(shape.max_nodes, 2 * max_nodes) if shape.max_nodes else max_nodes
    medium_size = max(max_nodes // 4, min(max_nodes, 32))
    small_size = max(max_nodes // 8, min(max_nodes, 8))
    step_count = 4000 if shape.row_count > 100_000 else 100 * min(max(shape.row_count // 600, 3), 20)
    use_long_schedule = 400 <= shape.row_count <= MAX_EXACT_ROWS and max_nodes * node_cost <= 5000
    other_scale = "quantile" if shape.can_densify else "minmax"
    space = {
        "scale": {"choose": ["standard", other_scale]},
        "reducers": {"choose": shape.reducer_choices[1:] if reducers else shape.reducer_choices},
        # Clustering per label would need at least one node for each label.
        "clusterer": {"name": "kmeans", "per_class": shape.is_per_class},
        "hidden_nodes": {"low": min(max(max_nodes // 32, 4), max_nodes), "high": max_nodes, "log": True},
        "width": {"low": 0.2, "high": 1.5, "log": True},
        "refine": {"choose": [step_count, 1000]} if use_long_schedule else step_count,
        "decay": {"low": 0.001, "high": 3.0, "log": True},
    }

    def make_start(scale: str, reducers: list[Any], size: int, width: float, decay: float) -> SettingsDict:
        settings = {"scale": scale, "reducers": reducers, "hidden_nodes": size, "width": width}
        return settings | {"refine": step_count, "decay": decay}

    initial, additional = [make_start("standard", reducers, max_nodes, 0.35, 0.01)], []
    initial.append(make_start("standard", reducers, small_size, 0.7, 0.1))
    if use_long_schedule:
        initial.append(make_start("standard", reducers, max_nodes, 0.5, 0.001) | {"refine": 1000})
    if shape.can_densify:
        additional.append(make_start("standard", _make_metric_reducers(3, 1.0), max_nodes, 0.5, 0.003))
    if shape.is_small or shape.is_large:
        additional.append(make_start(other_scale, reducers, medium_size, 0.5, 0.1))
    if shape.is_large:
        additional.append(make_start(other_scale, reducers, small_size, 0.7, 1.0))
    if shape.max_nodes:
        if shape.is_high_dimensional and not reducers:
            additional.append(make_start("standard", MUTUAL_INFO_REDUCERS, max_nodes, 0.4, 0.1))
        additional.append(make_start(other_scale, reducers, max_nodes, 0.4, 0.03))
        additional.append(make_start("standard", reducers, max_nodes, 0.6, 1.0))
    return NetworkFamily(space, initial, additional)


def _make_metric_reducers(rounds: Any, strength: Any) -> list[SettingsDict]:
    return [{"name": "learned_metric", "rounds": rounds, "strength": strength}]
