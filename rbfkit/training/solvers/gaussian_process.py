"""The posterior mean of the Gaussian process whose kernel is the sum of the network's terms.

The layers share their centers and, up to their amplitudes, their weights. If every row is a center, the
weights are α = (K + diag(noise variances))⁻¹ targets. With fewer centers they solve the normal equations
penalized by the function's norm: the subset of regressors (Rasmussen and Williams, 2006, section 8.3.1).
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, cho_solve

from rbfkit.gp.kernel import Kernel, ScaledInputs
from rbfkit.gp.likelihoods.base import Likelihood, Sites
from rbfkit.gp.linear_solvers import CholeskySolver, ConjugateGradientSolver, LinearSolver
from rbfkit.gp.priors import MIN_NOISE_VARIANCE
from rbfkit.network.sufficient_statistics import SufficientStatistics
from rbfkit.numerics.arrays import Array, Matrix, sample_rows, to_dense
from rbfkit.numerics.cholesky import compute_cholesky
from rbfkit.numerics.distances import sum_by_cluster
from rbfkit.numerics.normal_equations import compute_moments
from rbfkit.numerics.threads import map_row_blocks
from rbfkit.tasks.output_layer import LOGITS_PER_OUTPUT
from rbfkit.training.center_placement import MAX_DIRECT_NODES, check_network_size, find_row_centers
from rbfkit.training.solvers.base import Prior, Solution, Solver, SolverInput
from rbfkit.training.sufficient_statistics import TiedDesign, compute_statistics_at_optimum

MAX_FLOAT64_ROWS = 6000  # up to this row count, a low-noise kernel is solved directly in float64
LOW_NOISE_RATIO = 1e-3  # of the noise variance to the sum of the amplitudes
SITE_UPDATE_COUNT = 5
COARSE_ROWS, COARSE_NODES = 8000, 200
INTERMEDIATE_ROWS = 40_000  # from the solution on these, one Newton step on all rows suffices
MAX_FEATURE_VALUE = 1e12  # every node outputs 0 this far away, and float32 can still hold the square
BLOCK_ROWS = 256


class _LatentFit(NamedTuple):
    """The solution for all latent functions. The lists have one entry per function if `is_robust`."""

    weights: Array  # (regressors, functions)
    sites: list[Sites]
    means: list[Array]  # at the training rows; leave-one-out if every row is a center


class GaussianProcessSolver(Solver):
    """For learned kernels. Its time is O(rows²) if every row is a center, and otherwise O(rows × nodes²)."""

    ignored_reason = "with `learn`"

    def can_solve(self, problem: SolverInput) -> bool:
        return problem.kernel is not None

    def solve(self, problem: SolverInput) -> Solution:
        assert problem.kernel
        kernel, spec, design, task = problem.kernel, problem.spec, problem.design, problem.context.train.task
        nodes = design.first_layer.nodes
        likelihood = spec.likelihood_class.from_targets(problem.targets, problem.row_weights, task)
        total_amplitude = kernel.amplitudes.sum()
        if spec.ridge != "auto":
            ridge = max(spec.ridge, MIN_NOISE_VARIANCE["double"])
            kernel = replace(kernel, noise_variance=ridge * total_amplitude)
        row_centers = find_row_centers(nodes, design.X)
        use_float64 = (
            likelihood.has_noise_variance
            and kernel.noise_variance < LOW_NOISE_RATIO * total_amplitude
            and (row_centers is None or len(row_centers) <= MAX_FLOAT64_ROWS)
        )
        centers = kernel.scale_inputs(nodes.centers, np.float64 if use_float64 else np.float32)
        features = KernelFeatures(kernel, centers, problem.context.thread_count)
        if row_centers is None:
            fit = _solve_sparse_gp(problem, likelihood, features)
        else:
            fit = _solve_full_gp(problem, likelihood, features, row_centers)
        ridge = kernel.noise_variance * problem.row_weights.mean()
        row_weights, mean_offsets = problem.row_weights, np.zeros(problem.targets.shape[1])
        if likelihood.is_robust:
            row_weights = ridge / np.mean([sites.noise_variances for sites in fit.sites], axis=0)
            mean_offsets = _compute_mean_offsets(likelihood, fit, problem.context.train.Y)
        fit.weights[len(nodes)] += likelihood.prior_means
        weights = fit.weights @ likelihood.output_matrix
        weights[len(nodes)] += mean_offsets
        output_variances = np.square(likelihood.output_matrix).sum(axis=0)
        node_weights, bias, slopes = np.split(weights, [len(nodes), len(nodes) + 1])
        linear_weights = np.zeros((design.shape[1] - len(nodes) * len(kernel.bases), weights.shape[1]))
        linear_weights[np.flatnonzero(kernel.linear_variances)] = slopes
        tied = TiedDesign(design, kernel.amplitudes)
        tied_weights = np.vstack([node_weights, linear_weights])

        def compute_outputs(X: Matrix) -> Array:
            # The radial part may be in float32; the linear term is always in float64.
            radial = features.matmul(X, np.vstack([node_weights, bias, np.zeros_like(slopes)]))
            return radial + design.terms[-1].matmul(X, linear_weights) if len(slopes) else radial

        def compute_statistics() -> SufficientStatistics:
            layers = zip(kernel.amplitudes, design.terms, strict=False)
            radial_norm = sum(amplitude * layer.compute_norm_matrix() for amplitude, layer in layers)
            norm = problem.row_weights.mean() * block_diag(radial_norm, np.eye(len(linear_weights)))
            latent_bias = bias[0] - mean_offsets
            compute = partial(compute_statistics_at_optimum, tied_weights, latent_bias, tied, row_weights)
            if likelihood.is_robust:
                statistics = compute(kernel.noise_variance * norm)
                noise_scales = np.sqrt(kernel.noise_variance * output_variances)
                return replace(statistics, bias_shift=mean_offsets, noise_scales=noise_scales)
            if likelihood.has_noise_variance:
                return compute(kernel.noise_variance * norm)
            penalty = norm / np.square(likelihood.output_matrix[0]).sum()
            return compute(penalty, (task, LOGITS_PER_OUTPUT))

        weights = tied.expand_weights(tied_weights)
        noise_variances = ridge * output_variances
        prior = Prior(ridge, ridge, True, kernel.amplitudes, 1.0, kernel.group_variance, noise_variances)
        if likelihood.is_robust:
            prior = replace(prior, row_weights=row_weights)
        return Solution(design.terms, weights, bias[0], prior, compute_statistics, 0.0, compute_outputs)


def _compute_mean_offsets(likelihood: Likelihood, fit: _LatentFit, Y: Array) -> Array:
    """Return what the bias needs to predict each target's mean, (outputs,)."""
    functions = zip(likelihood.split_functions(), fit.means, Y.min(axis=0) >= 0, strict=True)
    offsets = [part.compute_mean_offset(means, is_nonnegative) for part, means, is_nonnegative in functions]
    return np.asarray(offsets @ likelihood.output_matrix)


@dataclass(frozen=True)
class KernelFeatures:
    """The regressors: the kernel's radial part at each center, a constant, and the linear term's features."""

    kernel: Kernel
    centers: ScaledInputs
    thread_count: int

    def __len__(self) -> int:
        return len(self.centers) + int(self.centers.linear_features.shape[1])

    def transform(self, X: Matrix) -> Array:
        """Return the regressors, of shape (rows, len(self))."""
        clipped = to_dense(X).clip(-MAX_FEATURE_VALUE, MAX_FEATURE_VALUE)
        inputs = self.kernel.scale_inputs(clipped, self.centers.dtype)
        return np.hstack([self.kernel.compute_radial(inputs, self.centers), inputs.linear_features])

    def matmul(self, X: Matrix, weights: Array) -> Array:
        """Return `transform(X) @ weights`, computed in blocks of rows."""
        weights = weights.astype(self.centers.dtype)
        blocks = map_row_blocks(
            lambda rows: self.transform(X[rows]) @ weights, X.shape[0], BLOCK_ROWS, self.thread_count
        )
        return np.concatenate(list(blocks)).astype(float)


def _solve_full_gp(
    problem: SolverInput, likelihood: Likelihood, features: KernelFeatures, row_centers: Array
) -> _LatentFit:
    """Fit the weights of `features`, given the index of each row's center in `row_centers`."""
    kernel, context, parts = features.kernel, problem.context, likelihood.split_functions()
    inputs = replace(features.centers[row_centers], groups=context.train.groups)
    solver: LinearSolver
    if inputs.dtype == np.float64 or len(inputs) <= likelihood.max_cholesky_rows:
        solver = CholeskySolver(kernel, inputs)
    else:
        rng = context.make_rng(problem.key)
        is_coarse = not context.train.task.can_be_noise_free
        output_count = parts[0].targets.shape[1]
        solver = ConjugateGradientSolver(kernel, inputs, rng, context.thread_count, is_coarse, output_count)
    solutions = [_solve_sites(solver, part, kernel.noise_variance) for part in parts]
    columns, sites, means = map(list, zip(*solutions, strict=True))
    alphas = np.hstack(columns)
    node_weights = sum_by_cluster(alphas, row_centers, len(features.centers))
    return _LatentFit(np.vstack([node_weights, inputs.linear_features.T @ alphas]), sites, means)


def _solve_sites(
    solver: LinearSolver, likelihood: Likelihood, noise_variance: float
) -> tuple[Array, Sites, Array | None]:
    """Return α, the sites and, unless the likelihood is conjugate, the leave-one-out means.

    The sites are updated from the solver's estimates, and then once from its solution.
    """
    sites = likelihood.compute_initial_sites(noise_variance)
    if likelihood.is_conjugate:
        return solver.solve(*sites), sites, None
    for _ in range(SITE_UPDATE_COUNT):
        alphas, inverse_diagonal = solver.estimate_with_diagonal(*sites)
        loo_variances = likelihood.compute_loo_variances(inverse_diagonal, sites)
        sites = likelihood.update_sites(noise_variance, sites, alphas, loo_variances)
    alphas = solver.solve(*sites)
    sites = likelihood.update_sites(noise_variance, sites, alphas, loo_variances)
    alphas = solver.solve(*sites, alphas)
    return alphas, sites, sites.compute_loo_means(alphas, loo_variances)


def _solve_sparse_gp(problem: SolverInput, likelihood: Likelihood, features: KernelFeatures) -> _LatentFit:
    """Fit the weights of `features`, by Laplace's method unless the likelihood is conjugate.

    Most of the Newton steps use a sample of the rows and centers, whose solution is close to the final one.
    """
    X, noise_variance = problem.design.X, features.kernel.noise_variance
    check_network_size(len(features.centers), MAX_DIRECT_NODES, X.shape[1])
    if likelihood.is_conjugate:
        weights = _solve_normal_equations(features, X, likelihood.compute_initial_sites(noise_variance))
        return _LatentFit(weights, [], [])
    rng = problem.context.make_rng(problem.key)
    coarse_rows = sample_rows(X.shape[0], COARSE_ROWS, rng)
    coarse_nodes = sample_rows(len(features.centers), COARSE_NODES, rng)
    coarse_features = replace(features, centers=features.centers[coarse_nodes])
    schedule = [(coarse_features, coarse_rows)] * SITE_UPDATE_COUNT
    schedule += [(features, sample_rows(X.shape[0], INTERMEDIATE_ROWS, rng)), (features, slice(None))]
    previous_features = coarse_features
    weights = np.zeros((len(coarse_features), likelihood.targets.shape[1]))
    for step_features, rows in schedule:
        means = previous_features.matmul(X[rows], weights)
        functions = zip(likelihood.split_functions(), means.T, strict=True)
        sites = [part.take(rows).compute_sparse_sites(noise_variance, mean) for part, mean in functions]
        columns = [_solve_normal_equations(step_features, X[rows], part_sites) for part_sites in sites]
        previous_features, weights = step_features, np.hstack(columns)
    return _LatentFit(weights, sites, list(features.matmul(X, weights).T) if likelihood.is_robust else [])


@dataclass(frozen=True)
class _KernelDesign:
    features: KernelFeatures
    X: Matrix
    threads: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape[0], len(self.features)

    def compute_block(self, rows: slice) -> Array:
        return self.features.transform(self.X[rows]).astype(float)


def _solve_normal_equations(features: KernelFeatures, X: Matrix, sites: Sites) -> Array:
    design = _KernelDesign(features, X, features.thread_count)
    moments = compute_moments(design, sites.targets, 1 / sites.noise_variances)
    node_count = len(features.centers)
    K = features.kernel.compute_radial(features.centers, features.centers)
    K.flat[:: node_count + 1] *= 1 + 1000 * np.finfo(K.dtype).eps  # jitter
    L = compute_cholesky(moments.gram + block_diag(K, np.eye(len(features) - node_count)), 0.0)
    weights = cho_solve((L, True), moments.cross, check_finite=False)
    weights[node_count] += moments.target_mean - moments.hidden_mean @ weights  # centering removed the bias
    return np.asarray(weights)
