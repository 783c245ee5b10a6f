"""The stages that fit a network: preprocess, learn the kernel, cluster, build the terms, solve.

Each stage's cache key is the previous stage's key plus its settings, so a trial recomputes only the stages
from the first setting that it changed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import zip_longest

import numpy as np

from rbfkit.components.clusterers.scc import SCC
from rbfkit.components.contracts import Arrays
from rbfkit.gp.kernel import Kernel
from rbfkit.network.design import DesignMatrix
from rbfkit.network.network import Network
from rbfkit.network.nodes import DROPPED_FEATURE_SPREAD, Nodes
from rbfkit.network.sufficient_statistics import SufficientStatistics
from rbfkit.network.terms import LinearTerm, RadialTerm, Term
from rbfkit.numerics.arrays import Array, Matrix, compute_column_range
from rbfkit.numerics.normal_equations import compute_moments
from rbfkit.numerics.ols import select_nodes
from rbfkit.numerics.threads import map_in_threads
from rbfkit.tasks.base import Task
from rbfkit.training import center_placement
from rbfkit.training.context import FitContext
from rbfkit.training.kernel_learning import KernelFit, learn_kernel, make_kernel_key
from rbfkit.training.preprocessing import TransformedData, fit_reducers, get_expansion
from rbfkit.training.solvers import SOLVERS
from rbfkit.training.solvers.base import Prior, SolverInput
from rbfkit.training.spec import ModelSpec, NetworkSpec

LAYER_WIDTH_RATIO = 3.0  # of the first layer's spread to the last layer's
MAX_PARALLEL_FIT_ROWS = 10_000
MAX_CACHED_DISTANCES = 2**23
MAX_UNCACHED_FEATURES = 32  # up to this count, recomputing r² is faster than reading it from memory
LINEAR_TERM_SCALE = 10.0  # a node outputs at most 1, so the ridge assigns a trend to the linear term
MAX_DEFAULT_LINEAR_FEATURES = 1000  # above it, a linear term requires `linear: true`


@dataclass(frozen=True)
class NetworkFit:
    spec: NetworkSpec
    network: Network
    encoded_train: Matrix
    prior: Prior  # in the units of the raw outputs
    leverage: float
    held_out_outputs: Array | None  # for the rows of `context.test`
    notes: list[str]
    compute_statistics: Callable[[], SufficientStatistics] | None  # None on an inner fold


def fit_ensemble(
    spec: ModelSpec, context: FitContext, inner: Sequence[FitContext] = ()
) -> tuple[list[NetworkFit], Array]:
    """Return the model's fits and ensemble weights. Kernels are warm-started from the `inner` folds."""
    replicas, weights = _list_replicas(spec)
    # A large fit is itself multithreaded, and concurrent ones would multiply the peak memory.
    is_parallel = len(context.train) <= MAX_PARALLEL_FIT_ROWS and not context.test
    thread_count = context.parallel_fit_count if is_parallel else 1
    return list(map_in_threads(lambda replica: replica.fit(context, inner), replicas, thread_count)), weights


def fit_fold_networks(spec: ModelSpec, fold: FitContext) -> tuple[list[Network], Array, Array]:
    """Return the model's networks on `fold`, their ensemble weights, and the model's held-out outputs."""
    fits, weights = fit_ensemble(spec, fold)
    return [fit.network for fit in fits], weights, compute_held_out_outputs(spec, fold, fits)


def compute_held_out_outputs(spec: ModelSpec, fold: FitContext, fits: Sequence[NetworkFit] = ()) -> Array:
    """Return the model's outputs for `fold.test`, from its `fits` if the caller has them."""
    replicas, weights = _list_replicas(spec)
    outputs = (replica.get_held_out_outputs(fold, fit) for replica, fit in zip_longest(replicas, fits))
    return np.asarray(sum(weight * output for weight, output in zip(weights, outputs, strict=True)))


@dataclass(frozen=True)
class _Replica:
    """One network of a model: one of the `ensemble_size` replicas of a member."""

    spec: NetworkSpec
    index: int

    @cached_property
    def key(self) -> str:
        return f"{self.spec.model_dump_json(exclude={'activation', 'costs'})} {self.index}"

    def fit(self, context: FitContext, inner: Sequence[FitContext] = ()) -> NetworkFit:
        return context.run_cached(self.key, partial(_fit_network, self.spec, context, self.index, inner))

    def get_held_out_outputs(self, fold: FitContext, fit: NetworkFit | None) -> Array:
        """Return the outputs from a cache entry that is small, and so outlasts that of a large fit."""
        key = f"{self.key}/held out"
        return fold.run_cached(key, lambda: np.asarray((fit or self.fit(fold)).held_out_outputs))


def _list_replicas(spec: ModelSpec) -> tuple[list[_Replica], Array]:
    """Return the replicas of all members, and their ensemble weights, which sum to 1."""
    pairs = [(member, index) for member in spec.members for index in range(member.network.ensemble_size)]
    weights = np.array([member.weight / member.network.ensemble_size for member, _ in pairs])
    return [_Replica(member.network, index) for member, index in pairs], weights / weights.sum()


def _fit_network(
    spec: NetworkSpec, context: FitContext, replica: int, inner: Sequence[FitContext]
) -> NetworkFit:
    # Check the size before any time is spent on a kernel.
    center_placement.check_network_size(*_get_node_count_and_limit(spec, context), feature_count=1)
    data, kernel = _prepare_inputs(spec, context, replica, inner)
    key, designs = _build_designs(spec, data, kernel, context)
    encoded = context.encode_targets(spec.link)
    problem = SolverInput(spec, designs[0], encoded.targets, context, key, kernel)
    solver = next(solver for solver in SOLVERS if solver.can_solve(problem))
    solution = solver.solve(problem)
    weights = np.ascontiguousarray(solution.weights * encoded.scale)
    bias = solution.bias * encoded.scale + encoded.offset
    network = spec.build_network(data.encoder, data.steps, solution.terms, weights, bias)
    held_out = None
    if context.test and solution.compute_outputs:
        held_out = solution.compute_outputs(designs[1].X) * encoded.scale + encoded.offset
    elif context.test:
        cached_r2 = designs[1].cached_r2 if solution.terms is designs[0].terms else None
        held_out = replace(designs[1], terms=solution.terms, cached_r2=cached_r2).matmul(weights) + bias
    notes = spec.describe_unused_settings(dict.fromkeys(solver.ignored_settings, solver.ignored_reason))

    def compute_statistics() -> SufficientStatistics:
        statistics = solution.compute_statistics().rescale_targets(encoded.scale, encoded.offset)
        return replace(statistics, cluster_state=_get_updatable_clusters(spec, data, context))

    callback = None if context.test else compute_statistics
    prior = solution.prior
    if prior.noise_variances is not None:
        prior = replace(prior, noise_variances=prior.noise_variances * np.square(encoded.scale))
    return NetworkFit(spec, network, data.encoded_train, prior, solution.leverage, held_out, notes, callback)


def _get_updatable_clusters(spec: NetworkSpec, data: TransformedData, context: FitContext) -> Arrays:
    """Return SCC's state, which an update can extend, if its clusters are the nodes of the only layer."""
    has_changed_nodes = spec.refine or spec.learn or spec.ols_nodes or spec.ols_tolerance
    if not isinstance(spec.clusterer, SCC) or has_changed_nodes or spec.layers > 1:
        return {}
    state = dict(_get_clusters(spec, data, context)[1])
    centers = state.pop("centers")
    return state | {"scatter": center_placement.compute_cluster_spreads(data.train, centers)}


def _prepare_inputs(
    spec: NetworkSpec, context: FitContext, replica: int, inner: Sequence[FitContext]
) -> tuple[TransformedData, Kernel | None]:
    """Return the rows in the space of the centers, and the kernel if one is learned."""
    data = fit_reducers(spec, context, replica)
    if spec.learn:
        fit = _get_kernel_fit(spec, context, replica, inner)
        key = f"{make_kernel_key(spec, data)} after {len(inner)}"
        kernel = replace(fit.kernel, ard_weights=fit.kernel.ard_weights / spec.width**2)
        return context.run_cached(f"{key}/rows", lambda: data.with_steps_blockwise(fit.steps, key)), kernel
    if spec.expand:
        key, steps = f"{data.key}/expand {spec.ramps}", get_expansion(spec, data, context)[0]
        return context.run_cached(key, lambda: data.with_steps_blockwise(steps, key)), None
    return data, None


def _get_kernel_fit(
    spec: NetworkSpec, context: FitContext, replica: int, inner: Sequence[FitContext]
) -> KernelFit:
    data = fit_reducers(spec, context, replica)

    def fit_kernel() -> KernelFit:
        return learn_kernel(spec, data, context, [_get_kernel_fit(spec, fold, replica, ()) for fold in inner])

    return context.run_cached(f"{make_kernel_key(spec, data)} after {len(inner)}", fit_kernel)


def _get_node_count_and_limit(spec: NetworkSpec, context: FitContext) -> tuple[int, int]:
    row_count = len(context.train)
    count = min(spec.hidden_nodes or center_placement.choose_node_count(*context.train.Y.shape), row_count)
    is_iterative = spec.learn and not spec.refine and count == row_count
    return count, center_placement.MAX_ITERATIVE_NODES if is_iterative else center_placement.MAX_DIRECT_NODES


def _get_clusters(spec: NetworkSpec, data: TransformedData, context: FitContext) -> tuple[str, Arrays]:
    X, Y = data.train, context.get_component_targets(spec.clusterer, spec.link)
    count, limit = _get_node_count_and_limit(spec, context)
    key = f"{data.key}/{spec.clusterer.model_dump_json()} {count}"

    def fit_clusters() -> Arrays:
        rng = context.make_rng(key)
        return center_placement.fit_centers(spec.clusterer, X, Y, context.classes, count, limit, rng)

    return key, context.run_cached(key, fit_clusters)


def _build_nodes(spec: NetworkSpec, data: TransformedData, context: FitContext) -> tuple[str, Nodes]:
    key, clusters = _get_clusters(spec, data, context)
    X, centers = data.train, clusters["centers"]

    def compute_spreads() -> Array:
        if spec.spread == "fixed" or spec.learn:
            return np.ones((len(centers), 1))
        if spec.spread == "cluster":
            if "deviations" in clusters:
                return clusters["deviations"]
            return center_placement.compute_cluster_spreads(X, centers)
        rms_distance = context.run_cached(
            f"{data.key}/{spec.distance}", lambda: center_placement.compute_rms_distance(X, spec.distance)
        )
        if spec.spread == "nearest":
            return center_placement.compute_neighbor_spreads(centers, spec.distance, rms_distance)
        return np.full((len(centers), 1), rms_distance)

    nodes_key = f"{key}/{spec.spread} {spec.distance}"
    return nodes_key, context.run_cached(nodes_key, lambda: Nodes(centers, compute_spreads(), spec.distance))


def _build_layers(spec: NetworkSpec, nodes: Nodes, kernel: Kernel | None) -> list[RadialTerm]:
    if kernel:
        length_scales = (np.maximum(weights[None], 1e-30) ** -0.5 for weights in kernel.ard_weights)
        spreads = [np.minimum(scales, DROPPED_FEATURE_SPREAD) for scales in length_scales]
    else:
        exponents = np.linspace(0, 1, spec.layers)
        spreads = [nodes.spreads * spec.width * LAYER_WIDTH_RATIO**-exponent for exponent in exponents]
    return [RadialTerm(replace(nodes, spreads=spreads[i]), basis) for i, basis in enumerate(spec.bases)]


def _build_designs(
    spec: NetworkSpec, data: TransformedData, kernel: Kernel | None, context: FitContext
) -> tuple[str, list[DesignMatrix]]:
    """Return a cache key, and the design matrices of the training rows and any held-out rows."""
    key, nodes = _build_nodes(spec, data, context)
    layers = _build_layers(spec, nodes, kernel)
    designs = [DesignMatrix(X, (layers[0],), context.thread_count, is_training=True) for X in data.matrices]
    is_r2_expensive = spec.distance == "manhattan" or nodes.centers.shape[1] > MAX_UNCACHED_FEATURES
    is_r2_reusable = context.test and not spec.refine and not kernel
    if is_r2_expensive and is_r2_reusable and len(context.train) * len(nodes) <= MAX_CACHED_DISTANCES:
        cached = context.run_cached(f"{key}/r2", lambda: [nodes.compute_r2(X) for X in data.matrices])
        designs = [replace(d, cached_r2=r2, width=spec.width) for d, r2 in zip(designs, cached, strict=True)]
    key += f"/{spec.basis.model_dump_json()} {spec.width}"
    max_nodes = spec.ols_nodes or len(nodes)
    if spec.ols_tolerance or len(nodes) > max_nodes:
        targets, weights = context.encode_targets(spec.link).targets, context.train.row_weights
        moments = context.run_cached(f"{key}/moments", lambda: compute_moments(designs[0], targets, weights))
        selected = select_nodes(moments, max_nodes, spec.ols_tolerance)
        layers = [replace(layer, nodes=layer.nodes.take(selected)) for layer in layers]
        designs = [replace(design, cached_r2=None) for design in designs]
        key += f"/ols {len(selected)}"
    if spec.layers > 1:
        key += f"/{spec.layers} {spec.local_basis.model_dump_json()}"
    terms: tuple[Term, ...] = tuple(layers)
    if linear := _build_linear_term(spec, data.train, kernel, context.train.task):
        terms += (linear,)
        key += "/linear"
    return key, [replace(design, terms=terms) for design in designs]


def _build_linear_term(spec: NetworkSpec, X: Matrix, kernel: Kernel | None, task: Task) -> LinearTerm | None:
    if kernel:
        if not kernel.linear_variances.any():
            return None
        return LinearTerm(np.sqrt(kernel.linear_variances), np.array(compute_column_range(X)))
    feature_count, has_linear = X.shape[1], spec.linear
    if has_linear is None:
        has_linear = task.has_default_linear_term and feature_count <= MAX_DEFAULT_LINEAR_FEATURES
    if not has_linear:
        return None
    limit = center_placement.MAX_DIRECT_NODES
    center_placement.check_network_size(feature_count, limit, feature_count, "features in its linear term")
    return LinearTerm.from_data(X, LINEAR_TERM_SCALE)
