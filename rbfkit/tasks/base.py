"""The base of all tasks. `Y` is always (rows, outputs): booleans for classes and labels, else floats."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np

from rbfkit.components.contracts import Activation
from rbfkit.numerics.arrays import Array
from rbfkit.tasks.metrics import METRICS, MIN_PROBABILITY, ScoringTargets
from rbfkit.tasks.output_layer import OutputLayer

type Label = str | int | float | bool
type TaskKind = Literal["classification", "regression"]
type LinkName = Literal["auto", "identity", "log"]
type Prediction = dict[str, Array]  # `decided` and `probabilities`, or `predicted` and `interval`
type Scores = dict[str, float | None]


@dataclass(frozen=True)
class EncodedTargets:
    """The `targets` that a network is fitted to. Its raw outputs are `fit * scale + offset`."""

    targets: Array
    offset: Array | float = 0.0
    scale: Array | float = 1.0

    @property
    def raw_targets(self) -> Array:
        return np.asarray(self.targets * self.scale + self.offset)


@dataclass(frozen=True)
class Task(ABC):
    """The target encoding, loss, metrics and output layer of one type of prediction problem."""

    columns: tuple[str, ...]  # the names of the target columns

    name: ClassVar[str]  # matches `Activation.task`
    kind: ClassVar[TaskKind]
    all_metrics: ClassVar[tuple[str, ...]]
    redundant_metrics: ClassVar[tuple[str, ...]] = ()  # functions of another metric, for this task
    has_intervals: ClassVar[bool] = False
    is_least_squares: ClassVar[bool] = False  # the loss is the squared error
    can_be_noise_free: ClassVar[bool] = False  # the targets may be a deterministic, smooth function
    has_independent_outputs: ClassVar[bool] = True  # the likelihood factorizes over the outputs
    has_calibration: ClassVar[bool] = False  # the output layer fits the scale and offsets of the outputs
    is_clustered_per_class: ClassVar[bool] = False  # small networks gain from clustering each class alone
    targets_per_gradient: ClassVar[float] = 1.0  # 2 for classes: their targets are ±1, their gradient 0 to 1
    has_default_linear_term: ClassVar[bool] = False

    @property
    @abstractmethod
    def output_names(self) -> tuple[Label, ...]:
        """The names of the classes, labels or targets."""

    @property
    def metrics(self) -> tuple[str, ...]:
        """The names of the applicable metrics. The first is the default."""
        return self.all_metrics

    @property
    def is_binary(self) -> bool:
        """Whether there are two classes, so that one output is the negative of the other."""
        return False

    def find_column_indices(self, names: Sequence[str]) -> Array:
        return np.array([self.columns.index(name) for name in names])

    def to_class_indicators(self, Y: Array) -> Array:
        """Return booleans, (rows, classes): the `Y` that is passed to supervised components."""
        return Y

    def discretize_targets(self, Y: Array) -> Array:
        """Return integer codes, (rows, 1 or outputs), for stratification and the leakage checks."""
        return np.asarray(Y.argmax(axis=1)[:, None])

    def drop_redundant_output(self, Y: Array) -> Array:
        """Return `Y` as floats, without the first column if the task is binary."""
        return Y[:, int(self.is_binary) :].astype(float)

    def drop_absent_classes(self, Y: Array) -> tuple[Self, Array]:
        """Return the task without the classes that `Y` lacks, and a mask of the remaining outputs."""
        return self, np.ones(Y.shape[1], bool)

    @abstractmethod
    def encode_targets(self, Y: Array, link: LinkName) -> EncodedTargets:
        """Return the targets that the solvers fit: ±1 for classes, and standardized values for regression."""

    def list_candidate_links(self, Y: Array) -> tuple[LinkName, ...]:
        """Return the links that `link: auto` selects from."""
        return ("auto",)

    @abstractmethod
    def build_output_layer(self, activation: Activation | None, link: LinkName) -> OutputLayer:
        """Return an unfitted output layer. Raise `SettingError` for a setting of another task."""

    def with_inferred_bounds(self, Y: Array) -> Self:
        """Return the task with bounds from the training targets `Y`, where none are declared."""
        return self

    def get_default_activation(self) -> Activation | None:
        return None

    def get_calibration_settings(self, metric: str | None) -> dict[str, Any]:
        """Return the network settings that calibrate the output layer for `metric`."""
        return {}

    @abstractmethod
    def compute_initial_logits(self, targets: Array, weights: Array) -> Array:
        """Return the constant logits, (outputs,), that best fit the encoded `targets`, (rows, outputs)."""

    @abstractmethod
    def compute_loss(self, logits: Array, targets: Array) -> Array:
        """Return the loss that refinement minimizes, (rows,). Both arguments are (outputs, rows)."""

    @abstractmethod
    def compute_loss_gradient(self, logits: Array, targets: Array) -> Array:
        """Return the gradient of `compute_loss` with respect to `logits`, (outputs, rows)."""

    def compute_curvature(self, logits: Array) -> Array:
        """Return an estimate of the loss's second derivative in one logit, (rows,). Classification only."""
        raise NotImplementedError

    def compute_soft_targets(self, logits: Array) -> Array:
        """Return the encoded targets, (outputs, rows), for which `logits` minimize the loss."""
        gradient = self.compute_loss_gradient(logits, np.zeros_like(logits))
        return np.asarray(gradient * self.targets_per_gradient)

    def compute_negative_log_likelihood(
        self, logits: Array, targets: Array, weights: Array
    ) -> tuple[float, Array]:
        """Return the total negative log likelihood, and its gradient with respect to `logits`.

        Separate outputs are correlated in practice, so their sum is divided by sqrt(output count).
        """
        weights = weights / np.sqrt(len(targets) if self.has_independent_outputs else 1)
        loss = float(self.compute_loss(logits, targets) @ weights)
        return loss, self.compute_loss_gradient(logits, targets) * weights

    def build_scoring_targets(self, Y: Array, weights: Array | None) -> ScoringTargets:
        return ScoringTargets(Y, np.full(len(Y), 1 / len(Y)) if weights is None else weights / weights.sum())

    def compute_scores(self, Y: Array, weights: Array | None, prediction: Prediction) -> Scores:
        """Return all metrics. A score is None if it is undefined, or `prediction` lacks its input."""
        targets, scores = self.build_scoring_targets(Y, weights), dict.fromkeys(self.metrics)
        for name in self.metrics:
            if (part := METRICS[name].prediction_part) in prediction:
                score = METRICS[name].compute_score(targets, prediction[part])
                scores[name] = None if np.isnan(score) else score
        return scores

    def get_selection_metric(self, metric: str | None) -> str:
        """Return a metric that ranks networks as `metric` does, with less noise."""
        return metric or self.metrics[0]


def pad_missing_classes(prediction: Prediction, present: Array) -> Prediction:
    """Expand `prediction` to all classes, where the mask `present` marks the classes of training.

    The other classes are never predicted, and get MIN_PROBABILITY.
    """
    if present.all():
        return prediction
    padded = {}
    for part, values in prediction.items():
        fill_value = MIN_PROBABILITY if part == "probabilities" else False
        padded[part] = np.full((len(values), len(present)), fill_value, values.dtype)
        padded[part][:, present] = values
    return padded
