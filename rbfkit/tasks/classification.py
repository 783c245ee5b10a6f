"""The common base of the multiclass and multi-label tasks."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rbfkit.components.contracts import Activation
from rbfkit.errors import SettingError
from rbfkit.numerics.arrays import Array
from rbfkit.tasks.activation_layer import ActivationLayer
from rbfkit.tasks.base import EncodedTargets, Label, LinkName, Task

MIN_CURVATURE = 0.02  # a saturated row has zero curvature, so an update would ignore it


@dataclass(frozen=True)
class Classification(Task):
    classes: tuple[Label, ...]  # sorted; for labels, the names of their columns

    kind = "classification"
    has_calibration = True
    targets_per_gradient = 2.0
    activation_types: ClassVar[tuple[type[Activation], type[Activation]]]  # the default, the calibrated one
    threshold_metrics: ClassVar[tuple[str, ...]]  # the calibrated activation tunes its thresholds for these

    @property
    def output_names(self) -> tuple[Label, ...]:
        return self.classes

    def encode_targets(self, Y: Array, link: LinkName) -> EncodedTargets:
        return EncodedTargets(2.0 * Y - 1)

    def get_default_activation(self) -> Activation:
        return self.activation_types[0]()

    def build_output_layer(self, activation: Activation | None, link: LinkName) -> ActivationLayer:
        activation = activation or self.get_default_activation()
        if link != "auto":
            raise SettingError(f"requires regression; the task is {self.name}. Remove it.", ("link",))
        if activation.task != self.name:
            names = " or ".join(activation_type.name for activation_type in self.activation_types)
            message = f"{activation.name} is for {activation.task} data, and this is {self.name}."
            raise SettingError(f"{message} Use {names}, or remove it.", ("activation",))
        return ActivationLayer({}, activation)

    def get_calibration_settings(self, metric: str | None) -> dict[str, Any]:
        objective = {"maximize": metric} if metric in self.threshold_metrics else {}
        return {"activation": {"name": self.activation_types[1].name, **objective}}

    def get_selection_metric(self, metric: str | None) -> str:
        return "log_loss" if metric == "log_loss" else "brier"

    def compute_curvature(self, logits: Array) -> Array:
        p = (self.compute_soft_targets(logits) + 1) / 2
        reduce = np.mean if self.has_independent_outputs else np.sum
        return np.asarray(reduce(p * (1 - p), axis=0) + MIN_CURVATURE)

    @staticmethod
    def _estimate_class_priors(targets: Array, weights: Array) -> Array:
        """Return the weighted class frequencies, smoothed by the Jeffreys prior."""
        return np.asarray((weights @ (targets + 1) / 2 + 0.5) / (len(targets) + 1))
