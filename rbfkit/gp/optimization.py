"""Maximum a posteriori estimation of the kernel's hyperparameters.

Adam uses minibatches, so the cost of a step is independent of the row count. Noise-free data needs the exact
optimum, so a kernel in double precision uses L-BFGS.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import optimize

from rbfkit.gp.likelihoods.base import Likelihood, Sites
from rbfkit.gp.marginal_likelihood import BatchPosterior, CovarianceBatch
from rbfkit.gp.priors import KernelPrior
from rbfkit.numerics.adam import compute_adam_step
from rbfkit.numerics.arrays import Array

NEIGHBOR_COUNT = 16  # a batch consists of neighborhoods of this size, since random rows have no close pairs
MAX_RANDOM_BATCH_RATIO = 2.5  # batches are uniformly random up to this ratio of all rows to the batch size
MAX_CANDIDATE_ROWS = 10_000  # the sample that is searched for neighbors
CANDIDATE_REFRESH_STEPS = 4
MIN_BATCH_FILL_FRACTION = 0.93
LEARNING_RATE, ADAM_BETA1, ADAM_BETA2 = 0.25, 0.7, 0.9
WARM_START_RATE_FACTOR = 0.5
EARLY_BATCH_FRACTION = 0.6  # of the batch size, in the first half of the steps
MAX_LBFGS_BATCHES, MAX_RESTART_ROWS = 4, 100
MAX_NEGLIGIBLE_NOISE = 1e-3  # of the targets' variance
LOG_NOISE_STEP, NOISE_STEP_COUNT, NOISE_LOSS_TOLERANCE = 2.3, 4, 1.0
MIN_SITE_UPDATES = 3  # with fewer updates, a site's gradient would shrink the kernel


class _SiteState:
    """The sites of one linear system, which persist between batches.

    Site variances are stored relative to the kernel's noise variance if they scale with it, so that they
    follow it as it is learned.
    """

    def __init__(self, likelihood: Likelihood, noise_variance: float) -> None:
        self._likelihood = likelihood
        sites = likelihood.compute_initial_sites(noise_variance)
        self._targets = sites.targets.copy()
        self._relative_variances = sites.noise_variances / self._get_unit(noise_variance)
        self._update_counts = np.zeros(len(sites.targets), int)

    def _get_unit(self, noise_variance: float) -> float:
        return noise_variance if self._likelihood.has_noise_variance else 1.0

    def fit_batch(self, batch: CovarianceBatch, rows: Array, noise: float) -> tuple[BatchPosterior, Array]:
        """Update the sites of `rows`, repeatedly if most are new. `noise` is the kernel's noise variance.

        Return the last posterior, and the site variances that it was computed with.
        """
        likelihood = self._likelihood.take(rows)
        if likelihood.is_conjugate:
            sites = likelihood.compute_initial_sites(noise)
            return batch.compute_posterior(*sites), sites.noise_variances
        unit = self._get_unit(noise)
        updated = Sites(self._targets[rows], self._relative_variances[rows] * unit)
        mean_update_count = np.mean(np.minimum(self._update_counts[rows], MIN_SITE_UPDATES))
        for _ in range(round(MIN_SITE_UPDATES + 1 - mean_update_count)):
            sites = updated
            posterior = batch.compute_posterior(*sites)
            variances = likelihood.compute_loo_variances(posterior.inverse_covariance.diagonal(), sites)
            updated = likelihood.update_sites(noise, sites, posterior.alphas, variances)
            self._update_counts[rows] += 1
        self._targets[rows] = updated.targets
        self._relative_variances[rows] = updated.noise_variances / unit
        return posterior, sites.noise_variances


@dataclass
class KernelObjective:
    """The negative log posterior of the parameters, estimated from a batch and scaled to all rows."""

    prior: KernelPrior
    X: Array  # (rows, features), centered
    likelihood: Likelihood
    groups: Array | None
    total_row_count: int  # of the training set, of which `X` may be a sample

    def __post_init__(self) -> None:
        noise_variance = float(np.exp(self.prior.log_variances[-1]))
        self._systems = [_SiteState(part, noise_variance) for part in self.likelihood.split_functions()]
        self._call_count = 0

    def __call__(self, parameters: Array, rows: Array) -> tuple[float, Array]:
        """Return the loss and its gradient. Successive calls cycle through the linear systems."""
        kernel = self.prior.build_kernel(parameters)
        groups = None if self.groups is None else self.groups[rows]
        batch = CovarianceBatch(kernel, kernel.scale_inputs(self.X[rows], self.X.dtype, groups))
        self._call_count += 1
        system = self._systems[self._call_count % len(self._systems)]
        posterior, site_variances = system.fit_batch(batch, rows, kernel.noise_variance)
        noise_slopes = site_variances if self.likelihood.has_noise_variance else np.zeros(len(rows))
        gradient = self.prior.backward(kernel, batch.compute_gradient(posterior, noise_slopes))
        # The functions are correlated, so divide the loss by sqrt(function_count - 1).
        function_count = self.likelihood.targets.shape[1]
        scale = self.total_row_count / len(rows) / np.sqrt(max(function_count - 1, 1))
        scale *= max(len(self._systems) - 1, 1)  # one system represents all
        prior_gradient = parameters / self.prior.stds**2
        return scale * posterior.loss + prior_gradient @ parameters / 2, scale * gradient + prior_gradient


def optimize_adam(
    objective: KernelObjective, start: Array | None, step_count: int, batch_size: int, rng: Generator
) -> Array:
    """Return the last iterate of Adam (Kingma and Ba, 2015). A warm `start` lowers the learning rate."""
    stds = objective.prior.stds
    parameters = np.zeros(len(stds)) if start is None else start.copy()
    rates = LEARNING_RATE * np.minimum(stds / 1.5, 1) * (1 if start is None else WARM_START_RATE_FACTOR)
    moments, moment_rates = (0.0, 0.0), (1 - ADAM_BETA1, 1 - ADAM_BETA2)
    # This epsilon makes the step that of plain gradient descent where the prior dominates the data.
    epsilon = 0.3 / stds
    # Far from the optimum a noisier gradient suffices, and takes a third of the time.
    early_count = step_count // 2 if start is None else 0
    early_size = max(int(EARLY_BATCH_FRACTION * batch_size), 2 * NEIGHBOR_COUNT)
    batch_sizes = [early_size] * early_count + [batch_size] * (step_count - early_count)
    for step, rows in enumerate(_iter_batches(objective, parameters, batch_sizes, rng), 1):
        gradient = objective(parameters, rows)[1]
        corrections = 1 - ADAM_BETA1**step, 1 - ADAM_BETA2**step
        step_sizes = rates * min(1, 2 * (1 - (step - 1) / step_count))
        change, moments = compute_adam_step(gradient, moments, moment_rates, corrections, step_sizes, epsilon)
        parameters -= change
    return parameters


def _iter_batches(
    objective: KernelObjective, parameters: Array, batch_sizes: list[int], rng: Generator
) -> Iterator[Array]:
    """Yield row indices: neighborhoods in the last layer's metric, as `parameters` is updated in place."""
    X = objective.X
    for step, size in enumerate(batch_sizes):
        if len(X) <= MAX_RANDOM_BATCH_RATIO * size:
            yield rng.permutation(len(X))[:size]
            continue
        if step % CANDIDATE_REFRESH_STEPS == 0:
            metric = objective.prior.build_kernel(parameters).ard_weights[-1].astype(X.dtype)
            candidate_rows = rng.permutation(len(X))[:MAX_CANDIDATE_ROWS]
            candidates = X[candidate_rows]
            half_norms = np.einsum("ij,ij,j->i", candidates, candidates, metric) / 2
        selected = np.empty(0, np.int64)
        for anchors in np.array_split(rng.choice(len(candidates), size // 2, replace=False), NEIGHBOR_COUNT):
            distances = half_norms - (candidates[anchors] * metric) @ candidates.T  # r² / 2 + a constant
            neighbors = np.argpartition(distances, NEIGHBOR_COUNT)[:, :NEIGHBOR_COUNT]
            selected = np.concatenate([selected, neighbors.ravel()])
            selected = selected[np.sort(np.unique(selected, return_index=True)[1])]
            if len(selected) >= MIN_BATCH_FILL_FRACTION * size:
                break
        yield candidate_rows[selected[:size]]


def optimize_lbfgs(
    objective: KernelObjective,
    start: Array | None,
    step_count: int,
    batch_size: int,
    rng: Generator,
    can_be_noise_free: bool = False,
) -> Array:
    """Return the optimum on a few fixed batches, or the iterate of L-BFGS after `step_count` steps.

    Exact data only bound the noise from above, and the prior then holds it near that bound. So if the data
    `can_be_noise_free`, a small noise variance is lowered for as long as the likelihood hardly falls.
    """
    prior = objective.prior
    rows = rng.permutation(len(objective.X))[: MAX_LBFGS_BATCHES * batch_size]
    batches = np.array_split(rows, -(-len(rows) // batch_size))

    def evaluate(z: Array) -> tuple[float, Array]:
        """Return the mean loss and its gradient at the standardized parameters `z`."""
        losses, gradients = zip(*(objective(z * prior.stds, batch) for batch in batches), strict=True)
        return float(np.mean(losses)), np.mean(gradients, axis=0) * prior.stds

    # From a high noise variance or a wide layer, it would converge to a fit that treats fine detail as noise.
    starts = [] if start is None else [start / prior.stds]
    # So can a warm start, since folds of very few rows mistake a function for noise.
    if start is None or (can_be_noise_free and len(rows) <= MAX_RESTART_ROWS):
        cold_starts = (prior.make_low_noise_start(offset) / prior.stds for offset in (0, 1.5, 3))
        starts.append(min(cold_starts, key=lambda z: evaluate(z)[0]))
    options = {"maxiter": step_count, "maxfun": 2 * step_count, "ftol": 1e-5}
    results = (optimize.minimize(evaluate, z, jac=True, method="L-BFGS-B", options=options) for z in starts)
    result = min(results, key=lambda result: result.fun)
    optimum = result.x
    if can_be_noise_free and prior.build_kernel(optimum * prior.stds).noise_variance < MAX_NEGLIGIBLE_NOISE:
        max_loss = result.fun - optimum @ optimum / 2 + NOISE_LOSS_TOLERANCE
        for _ in range(NOISE_STEP_COUNT):
            lowered = np.r_[optimum[:-1], optimum[-1] - LOG_NOISE_STEP / prior.stds[-1]]
            if evaluate(lowered)[0] - lowered @ lowered / 2 > max_loss:
                break
            optimum = lowered
    return np.asarray(optimum * prior.stds)
