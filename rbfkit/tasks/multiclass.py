"""Single-label classification, with the softmax cross-entropy loss."""

import itertools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rbfkit.components.activations import Compet, Softmax
from rbfkit.components.contracts import Activation
from rbfkit.numerics.arrays import Array
from rbfkit.numerics.calibration import softmax
from rbfkit.tasks.activation_layer import ActivationLayer
from rbfkit.tasks.base import LinkName
from rbfkit.tasks.classification import Classification
from rbfkit.tasks.costs import CostEntries, build_cost_matrix
from rbfkit.tasks.metrics import CLASS_METRICS, ScoringTargets


@dataclass(frozen=True)
class Multiclass(Classification):
    mistakes: CostEntries | None = None  # the misclassification costs; the name is a key of the model file
    positive: str | None = None  # the name of the positive class

    name = "single-label"
    all_metrics = CLASS_METRICS
    redundant_metrics = ("subset_accuracy", "hamming_loss", "f1_micro", "macro_accuracy")
    is_clustered_per_class = True
    has_independent_outputs = False
    activation_types = (Compet, Softmax)
    threshold_metrics = ("balanced_accuracy", "f1_macro", "mcc")

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.all_metrics if self.mistakes is None else ("cost", *self.all_metrics)

    @property
    def costs(self) -> Array | None:
        return None if self.mistakes is None else build_cost_matrix(self.mistakes, self.classes)

    @property
    def positive_index(self) -> int | None:
        names = list(map(str, self.classes))
        default_index = 1 if self.is_binary else None
        return names.index(self.positive) if self.positive in names else default_index

    def get_default_activation(self) -> Activation:
        return Compet() if self.mistakes is None else Softmax()  # costs require calibrated probabilities

    def build_output_layer(self, activation: Activation | None, link: LinkName) -> ActivationLayer:
        return replace(super().build_output_layer(activation, link), costs=self.costs)

    def build_scoring_targets(self, Y: Array, weights: Array | None) -> ScoringTargets:
        targets = super().build_scoring_targets(Y, weights)
        return replace(targets, positive_index=self.positive_index, costs=self.costs)

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 2

    def drop_absent_classes(self, Y: Array) -> tuple[Self, Array]:
        present = np.asarray(Y.any(axis=0))
        return replace(self, classes=tuple(itertools.compress(self.classes, present))), present

    def compute_initial_logits(self, targets: Array, weights: Array) -> Array:
        return np.asarray(np.log(self._estimate_class_priors(targets, weights)))

    def compute_loss(self, logits: Array, targets: Array) -> Array:
        return np.asarray(-(np.log(softmax(logits, axis=0)) * (targets + 1) / 2).sum(axis=0))

    def compute_loss_gradient(self, logits: Array, targets: Array) -> Array:
        return np.asarray(softmax(logits, axis=0) - (targets + 1) / 2)
