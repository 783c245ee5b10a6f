"""Gradient descent on the centers, spreads and weights together, which makes small networks accurate.

Minibatch Adam (Kingma and Ba, 2015) minimizes the task's loss. A node's precision in a feature is the product
of three learned factors: one per feature, one per node and one per pair. Since r² = [x, x², 1] · M, two
matrix products give the gradient in M, and the remaining work is proportional to the parameter count.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.random import Generator

from rbfkit.components.contracts import Basis
from rbfkit.network.design import DesignMatrix
from rbfkit.network.nodes import Nodes
from rbfkit.network.sufficient_statistics import SufficientStatistics
from rbfkit.network.terms import LinearTerm, RadialTerm, Term
from rbfkit.numerics.adam import apply_float32_step
from rbfkit.numerics.arrays import Array, Matrix, compute_column_range, make_strided_slice, to_dense
from rbfkit.numerics.distances import augment_centers, augment_rows, compute_variances
from rbfkit.numerics.ridge import RidgeSystem
from rbfkit.registry.checked_calls import call_component, check_array
from rbfkit.tasks.base import Task
from rbfkit.tasks.output_layer import LOGITS_PER_OUTPUT
from rbfkit.training.solvers.base import Prior, Solution, Solver, SolverInput
from rbfkit.training.sufficient_statistics import TiedDesign, compute_statistics_at_optimum

BATCH_ROWS = 256
MAX_TREND_ROWS, MIN_TREND_R2 = 10_000, 0.9
MAX_CACHED_ELEMENTS = 2**24  # a table up to this size is augmented once, and not per batch
PAIR_DECAY = 0.3  # shrinks a node's precisions toward the product of the shared factors
MIN_LOG_PRECISION, MAX_LOG_PRECISION = -40, 12
WARMUP_STEPS = 10
NODE_PRECISION, LINEAR_PRECISION = 0.3, 100.0  # of an update's prior, in logits or noise standard deviations
LEARNING_RATES = dict.fromkeys(("centers", "feature", "node", "pair"), 0.03)
LEARNING_RATES |= {"weights": 0.2, "bias": 0.05, "linear": 0.05}

Parameters = dict[str, Array]
AugmentedRows = tuple[Array, Array]  # [x, x², 1] of the radial features, and the linear term's features


@dataclass(frozen=True)
class RefinementObjective:
    """The loss of a batch, with the penalties, as a function of the parameters."""

    task: Task
    basis: Basis
    initial_log_precisions: Array  # (nodes, features): the log precisions before any step
    decay: float  # per row
    pair_decay: float

    def compute_log_precisions(self, params: Parameters) -> Array:
        total = self.initial_log_precisions + params["feature"] + params["node"] + params["pair"]
        return np.asarray(total.clip(MIN_LOG_PRECISION, MAX_LOG_PRECISION))

    def compute_gradients(
        self, params: Parameters, rows: AugmentedRows, targets: Array, row_weights: Array
    ) -> Parameters:
        """Return each parameter's gradient. `targets` is (outputs, rows); `row_weights` sum to about 1."""
        centers, precisions = params["centers"], np.exp(self.compute_log_precisions(params))
        augmented, X = rows
        r2 = augmented @ augment_centers(centers, precisions)
        np.abs(r2, out=r2)  # rounding can make it slightly negative
        hidden = call_component(self.basis, self.basis, r2)
        logits = params["weights"].T @ hidden.T + params["bias"][:, None]
        if X.size:
            logits = logits + params["linear"].T @ X.T
        errors = self.task.compute_loss_gradient(logits, targets)
        errors *= row_weights
        r2_gradient = errors.T @ params["weights"].T
        r2_gradient *= call_component(self.basis, self.basis.slope, r2, hidden)
        sums, feature_count = r2_gradient.T @ augmented, centers.shape[1]
        x_sums, square_sums, totals = sums[:, :feature_count], sums[:, feature_count:-1], sums[:, -1:]
        offset_sums = centers * totals - x_sums
        pair_gradient = precisions * (square_sums + centers * (offset_sums - x_sums))
        return {
            "centers": 2 * precisions * offset_sums,
            "feature": pair_gradient.sum(axis=0),
            "node": pair_gradient.sum(axis=1, keepdims=True),
            "pair": pair_gradient + params["pair"] * self.pair_decay,
            "weights": hidden.T @ errors.T + params["weights"] * self.decay,
            "bias": errors.sum(axis=1),
            "linear": X.T @ errors.T + params["linear"] * self.decay,
        }


class GradientDescentSolver(Solver):
    """Replaces least squares if `refine` is set. It suits few nodes, or sharp decision boundaries."""

    ignored_reason = "with `refine`"
    ignored_settings = ("ridge", "penalty")

    def can_solve(self, problem: SolverInput) -> bool:
        return problem.spec.refine > 0

    def solve(self, problem: SolverInput) -> Solution:
        spec, design, context = problem.spec, problem.design, problem.context
        trainer = AdamTrainer(context.train.task, spec.refine, spec.decay, context.make_rng(problem.key))
        has_linear = len(design.terms) > 1
        trend = _fit_trend(problem) if has_linear and context.train.task.is_least_squares else None
        return trainer.fit(
            design.first_layer, has_linear, design.X, problem.targets, problem.row_weights, trend
        )


def _fit_trend(problem: SolverInput) -> Array | None:
    """Return the slopes of a ridge regression, if it explains most of the variance.

    From slopes of 0, the nodes learn a trend before the linear term does, and it ends with the data.
    """
    linear = problem.design.terms[-1]
    assert isinstance(linear, LinearTerm)
    rows = make_strided_slice(len(problem.targets), MAX_TREND_ROWS)
    weights = problem.row_weights[rows]
    H, T = (
        (values - np.average(values, axis=0, weights=weights)) * np.sqrt(weights[:, None])
        for values in (linear.compute_design(problem.design.X[rows]), problem.targets[rows])
    )
    system = RidgeSystem.from_matrix(H.T @ H, H.T @ T, len(T), float(np.square(T).sum()))
    slopes = system.solve("auto")[0]
    if np.square(T - H @ slopes).sum() > (1 - MIN_TREND_R2) * np.square(T).sum():
        return None
    return np.asarray(slopes * linear.scales[:, None])


@dataclass(frozen=True)
class AdamTrainer:
    task: Task
    step_count: int
    decay: float
    rng: Generator
    pair_decay: float = PAIR_DECAY
    learning_rates: Mapping[str, float] = field(default_factory=lambda: LEARNING_RATES)

    def fit(
        self,
        layer: RadialTerm,
        has_linear: bool,
        X: Matrix,
        targets: Array,
        row_weights: Array,
        trend: Array | None = None,
    ) -> Solution:
        """Train from the nodes of `layer`. `trend`, (features, outputs), initializes the linear term."""
        row_count, nodes = len(targets), layer.nodes
        radial = slice(nodes.centers.shape[1])
        linear_count = X.shape[1] if has_linear else 0
        means, stds = X.mean(axis=0), np.sqrt(compute_variances(X))
        scales = np.where(stds > 1e-100, stds, 1)  # so that one learning rate suits every feature
        log_precisions = np.broadcast_to(2 * np.log(scales[radial] / nodes.spreads), nodes.centers.shape)
        log_precisions = np.clip(log_precisions, MIN_LOG_PRECISION, MAX_LOG_PRECISION).astype(np.float32)
        decays = (self.decay / row_count, self.pair_decay / row_count)
        objective = RefinementObjective(self.task, layer.basis, log_precisions, *decays)

        def augment_batch(rows: Array | slice) -> AugmentedRows:
            Z = (to_dense(X[rows]) - means) / scales
            linear = np.ascontiguousarray(Z[:, :linear_count], np.float32)  # row-major, for batches
            return augment_rows(Z[:, radial], True, np.float32), linear

        slopes = np.zeros((linear_count, targets.shape[1]))
        initial = {
            "centers": (nodes.centers - means[radial]) / scales[radial],
            "linear": slopes if trend is None else LOGITS_PER_OUTPUT * trend * scales[:, None],
        }
        params = self._optimize_parameters(objective, initial, augment_batch, targets, row_weights)
        check_array(layer.basis, "its outputs or slopes", params["weights"], *params["weights"].shape)
        spreads = scales[radial] * np.exp(-0.5 * objective.compute_log_precisions(params).astype(np.float64))
        centers = means[radial] + params["centers"] * scales[radial]
        terms: tuple[Term, ...] = (RadialTerm(Nodes(centers, spreads, "euclidean"), layer.basis),)
        bias = params["bias"].astype(float)
        if has_linear:
            terms += (LinearTerm(1 / scales, np.array(compute_column_range(X))),)
            bias -= means / scales @ params["linear"]
        weights = np.vstack([params["weights"], params["linear"]]).astype(float) / LOGITS_PER_OUTPUT
        bias /= LOGITS_PER_OUTPUT
        design = DesignMatrix(X, terms)
        statistics = partial(compute_refined_statistics, self.task, design, weights, bias, row_weights)
        prior = Prior(row_weights.mean() * NODE_PRECISION, row_weights.mean() * LINEAR_PRECISION)
        return Solution(terms, weights, bias, prior, statistics)

    def _optimize_parameters(
        self,
        objective: RefinementObjective,
        initial: Parameters,
        augment_batch: Callable[[Array | slice], AugmentedRows],
        targets: Array,
        row_weights: Array,
    ) -> Parameters:
        node_count, feature_count = initial["centers"].shape
        row_count, output_count = targets.shape
        targets = targets.astype(np.float32)
        row_weights = (row_weights / row_weights.mean()).astype(np.float32)
        initial = initial | {
            "feature": np.zeros(feature_count),
            "node": np.zeros((node_count, 1)),
            "pair": np.zeros((node_count, feature_count)),
            "weights": np.zeros((node_count, output_count)),
            "bias": self.task.compute_initial_logits(targets, row_weights),
        }
        sizes = [value.size for value in initial.values()]
        state = np.zeros((3, sum(sizes)), np.float32)  # see `apply_float32_step`
        state[0] = np.concatenate([value.ravel() for value in initial.values()])
        views = zip(initial.items(), np.split(state[0], np.cumsum(sizes)[:-1]), strict=True)
        params = {name: view.reshape(value.shape) for (name, value), view in views}
        rates = np.repeat([self.learning_rates[name] for name in initial], sizes).astype(np.float32)
        element_count = row_count * max(feature_count, len(initial["linear"]))
        cached = augment_batch(slice(None)) if element_count <= MAX_CACHED_ELEMENTS else None
        order = np.empty(0, np.int64)
        for step in range(1, self.step_count + 1):
            if len(order) < min(BATCH_ROWS, row_count):
                order = self.rng.permutation(row_count)
            rows, order = order[:BATCH_ROWS], order[BATCH_ROWS:]
            batch = (cached[0].take(rows, 0), cached[1].take(rows, 0)) if cached else augment_batch(rows)
            batch_weights = row_weights[rows] / len(rows)
            gradients = objective.compute_gradients(params, batch, targets[rows].T, batch_weights)
            gradient = np.concatenate([gradients[name].ravel() for name in initial], dtype=np.float32)
            rate_factor = min(step / WARMUP_STEPS, 1) * (1 - (step - 1) / self.step_count)
            apply_float32_step(state, gradient, rates, rate_factor, step)
        return params


def compute_refined_statistics(
    task: Task,
    design: DesignMatrix,
    weights: Array,
    bias: Array,
    row_weights: Array,
    beta: float = LOGITS_PER_OUTPUT,
    prior_weight: float | None = None,
) -> SufficientStatistics:
    """Return the statistics under a Gaussian prior around `weights`, for the implicit regularization of Adam.

    `prior_weight` is the mean weight of a training row, if that differs from the mean of `row_weights`.
    """
    node_count = len(design.first_layer)
    precisions = np.repeat([NODE_PRECISION, LINEAR_PRECISION], [node_count, len(weights) - node_count])
    penalty = np.diag((prior_weight or row_weights.mean()) * precisions)
    tied = TiedDesign(design, None)
    if task.is_least_squares:
        return compute_statistics_at_optimum(weights, bias, tied, row_weights, penalty)
    return compute_statistics_at_optimum(weights, bias, tied, row_weights, beta**2 * penalty, (task, beta))
