"""Multi-label classification, with a logistic loss for each label."""

from dataclasses import dataclass, replace

import numpy as np

from rbfkit.components.activations import Hardlims, Sigmoid
from rbfkit.numerics.arrays import Array
from rbfkit.numerics.calibration import sigmoid
from rbfkit.tasks.classification import Classification
from rbfkit.tasks.metrics import CLASS_METRICS, ScoringTargets


@dataclass(frozen=True)
class MultiLabel(Classification):
    name = "multi-label"
    all_metrics = ("hamming_loss", *(name for name in CLASS_METRICS if name != "hamming_loss"))
    activation_types = (Hardlims, Sigmoid)
    threshold_metrics = ("balanced_accuracy", "f1_macro", "f1_micro")
    redundant_metrics = ("accuracy", "macro_accuracy")

    def discretize_targets(self, Y: Array) -> Array:
        return Y

    def compute_initial_logits(self, targets: Array, weights: Array) -> Array:
        priors = self._estimate_class_priors(targets, weights)
        return np.asarray(np.log(priors / (1 - priors)))

    def compute_loss(self, logits: Array, targets: Array) -> Array:
        return np.asarray((np.logaddexp(0, logits) - logits * (targets + 1) / 2).sum(axis=0))

    def compute_loss_gradient(self, logits: Array, targets: Array) -> Array:
        return np.asarray(sigmoid(logits) - (targets + 1) / 2)

    def build_scoring_targets(self, Y: Array, weights: Array | None) -> ScoringTargets:
        return replace(super().build_scoring_targets(Y, weights), is_multilabel=True)
