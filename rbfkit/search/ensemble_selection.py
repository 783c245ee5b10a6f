"""Selects a model from the complete trials: the best network, or a weighted average of several.

The members are the best networks of each family, weighted by stacking (Wolpert, 1992). The weights are
softmax(t) for the MAP estimate of t on the inner folds under a standard normal prior, so they stay near the
prior if few rows were held out. The best of many trials has an optimistic score, so a member's prior weight
is proportional to 1 / √(its family's complete trials).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from scipy import optimize, special

from rbfkit.numerics.arrays import Array
from rbfkit.search.cv_scoring import CVScorer
from rbfkit.search.interpolant_selection import select_interpolant
from rbfkit.search.spec import SearchSpec
from rbfkit.tasks.base import Task
from rbfkit.tasks.output_layer import LOGITS_PER_OUTPUT
from rbfkit.training.pipeline import compute_held_out_outputs
from rbfkit.training.spec import AverageSpec, Member, ModelSpec, NetworkSpec

TIE_TOLERANCE = 0.005  # relative; of losses this close, the smaller model's is preferred
TIE_REFERENCE_ROWS = 400  # with more held-out rows the tolerance shrinks, like the standard error of a loss
MIN_MEMBER_WEIGHT = 0.1
MAX_OUTPUT_ELEMENTS = 200_000  # of each member's held-out outputs


@dataclass(frozen=True)
class Candidate:
    spec: NetworkSpec
    loss: float
    score: float
    node_count: int
    family: str | None = None


def select_model(
    candidates: Sequence[Candidate], scorer: CVScorer, settings: SearchSpec
) -> tuple[ModelSpec, float]:
    """Return the spec of the selected model and its inner score."""
    distinct = list({candidate.spec.model_dump_json(): candidate for candidate in candidates}.values())
    ranked = rank_candidates(distinct, TIE_TOLERANCE)
    best, max_members = ranked[0], settings.average or 1
    if max_members == 1:
        return best.spec, best.score
    if interpolant := select_interpolant([candidate.spec for candidate in ranked], scorer.contexts):
        return interpolant, next(candidate.score for candidate in ranked if candidate.spec is interpolant)

    y_true, task = scorer.cumulative_targets[-1], scorer.validation_sets[0].task
    tolerance = TIE_TOLERANCE * min(1, np.sqrt(TIE_REFERENCE_ROWS / len(y_true.Y)))
    compatible = [candidate for candidate in distinct if candidate.spec.has_same_output_layer(best.spec)]
    pool = interleave_families(compatible, tolerance)[:max_members]
    outputs = [[compute_held_out_outputs(c.spec, context) for context in scorer.contexts] for c in pool]
    rows = slice(None, None, 1 + y_true.Y.size // MAX_OUTPUT_ELEMENTS)
    encoding = task.encode_targets(y_true.Y[rows], best.spec.link)
    pooled = np.array([np.concatenate(folds)[rows] for folds in outputs])
    encoded = (pooled - encoding.offset) / encoding.scale
    # A network can have more nodes after its refit on all rows than it had in a fold.
    sizes = np.array([(c.spec.ols_nodes or 0) * c.spec.ensemble_size or c.node_count for c in pool])
    trial_counts = np.array([sum(other.family == c.family for other in distinct) for c in pool])
    stacker = EnsembleStacker(task, encoded, encoding.targets, y_true.weights[rows])
    weights = stacker.fit_weights(trial_counts**-0.5, sizes, settings.max_hidden_nodes)
    blended = [np.tensordot(weights, fold, 1) for fold in zip(*outputs, strict=True)]
    members = tuple(Member(weight=weights[i], network=pool[i].spec) for i in np.flatnonzero(weights))
    spec = AverageSpec(members=members) if len(members) > 1 else members[0].network
    return spec, scorer.make_score_function(best.spec, blended)(str(settings.metric))


def rank_candidates(candidates: Sequence[Candidate], tolerance: float) -> list[Candidate]:
    """Sort by loss, but move the smallest candidate within `tolerance` of the best loss to the front."""
    by_loss = sorted(candidates, key=lambda candidate: candidate.loss)
    threshold = by_loss[0].loss * (1 + tolerance)
    first = min((c for c in by_loss if c.loss <= threshold), key=lambda c: c.node_count)
    return [first, *(candidate for candidate in by_loss if candidate is not first)]


def interleave_families(candidates: Sequence[Candidate], tolerance: float) -> list[Candidate]:
    """Return the best candidate of each family, then the second best of each, and so on."""
    families = dict.fromkeys(candidate.family for candidate in rank_candidates(candidates, tolerance))
    rankings = (rank_candidates([c for c in candidates if c.family == name], tolerance) for name in families)
    return [candidate for batch in zip_longest(*rankings) for candidate in batch if candidate]


@dataclass(frozen=True)
class EnsembleStacker:
    task: Task
    outputs: Array  # (members, rows, outputs), on held-out rows and in the task's target encoding
    targets: Array
    row_weights: Array

    def fit_weights(self, prior: Array, sizes: Array, max_size: int | None) -> Array:
        """Return weights that sum to 1.

        The member of least weight is removed, with weight 0, until all others have MIN_MEMBER_WEIGHT and
        their `sizes` sum to at most `max_size`. Each member is first calibrated alone, since networks differ
        in the confidence that an output of 1 represents.
        """
        selected, weights = np.arange(len(sizes)), np.zeros(len(sizes))
        scales = np.array([self._fit_mixture(member[None], np.ones(1))[1] for member in self.outputs])
        while True:
            calibrated = self.outputs[selected] * scales[selected, None, None]
            mixture = self._fit_mixture(calibrated, prior[selected])[0]
            is_within_limit = sizes[selected].sum() <= (max_size or np.inf)
            if len(selected) == 1 or (mixture.min() >= MIN_MEMBER_WEIGHT and is_within_limit):
                break
            selected = np.delete(selected, mixture.argmin())
        weights[selected] = mixture * scales[selected]
        weights = np.maximum(weights / weights.sum(), 1e-4 * (weights > 0)).round(4)
        return np.asarray(weights / weights.sum())

    def _fit_mixture(self, outputs: Array, prior: Array) -> tuple[Array, float]:
        """Return the mixture weights, and the factor that calibrates the weighted average."""
        logits, member_count = LOGITS_PER_OUTPUT * np.ascontiguousarray(outputs.mT), len(outputs)
        targets, weights = np.ascontiguousarray(self.targets.T), self.row_weights / self.row_weights.mean()
        calibrates = self.task.has_calibration  # if False, the factor stays 1 and the intercepts 0

        def compute_objective(parameters: Array) -> tuple[float, Array]:
            t, log_factor, intercepts = np.split(parameters, [member_count, member_count + 1])
            mixture = special.softmax(t + np.log(prior))
            factor = np.exp(calibrates * log_factor.clip(-10, 10))
            average = factor * np.tensordot(mixture, logits, 1)
            shifted = average + calibrates * intercepts[:, None]
            loss, gradient = self.task.compute_negative_log_likelihood(shifted, targets, weights)
            mixture_gradient = factor * np.tensordot(logits, gradient, 2)
            t_gradient = mixture * (mixture_gradient - mixture @ mixture_gradient)
            calibration_gradient = calibrates * np.r_[np.vdot(gradient, average), gradient.sum(axis=1)]
            return loss + parameters @ parameters / 2, np.r_[t_gradient, calibration_gradient] + parameters

        start, options = np.zeros(member_count + 1 + len(targets)), {"maxiter": 50, "ftol": 1e-7}
        optimum = optimize.minimize(compute_objective, start, jac=True, method="L-BFGS-B", options=options).x
        return special.softmax(optimum[:member_count] + np.log(prior)), float(np.exp(optimum[member_count]))
