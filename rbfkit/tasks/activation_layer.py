"""The output layer of a classifier: from outputs to decisions and probabilities."""

from dataclasses import dataclass

import numpy as np

from rbfkit.components.contracts import Activation, Arrays
from rbfkit.numerics.arrays import Array
from rbfkit.registry.checked_calls import call_component, check_array, fit_component, make_component_error
from rbfkit.tasks.costs import decide_min_cost
from rbfkit.tasks.output_layer import SHIFT_KEY, OutputLayer


@dataclass(frozen=True)
class ActivationLayer(OutputLayer):
    activation: Activation
    costs: Array | None = None  # (true, predicted); if set, decisions minimize the expected cost
    prediction_parts = ("decided", "probabilities")

    @property
    def needs_held_out(self) -> bool:
        return self.activation.held_out

    def fit(self, outputs: Array, Y: Array, weights: Array) -> Arrays:
        return fit_component(self.activation, self.activation.fit, outputs, Y, weights)

    def predict_part(self, part: str, outputs: Array) -> Array:
        if part == "decided" and self.costs is not None:
            return np.asarray(decide_min_cost(self.predict_part("probabilities", outputs), self.costs))
        activation = self.activation
        if activation.held_out:  # only these have a shift; a search fits the others lazily
            outputs = outputs + self.fitted.get(SHIFT_KEY, 0)
        if part == "probabilities":
            p = call_component(activation, activation.probabilities, outputs, self.fitted)
            return np.asarray(check_array(activation, "probabilities", p, *outputs.shape))
        Y_pred = call_component(activation, activation.decide, outputs, self.fitted)
        Y_pred = check_array(activation, "decisions", Y_pred, *outputs.shape).astype(bool, copy=False)
        is_single_label = activation.task == "single-label"
        if is_single_label and (np.count_nonzero(Y_pred) != len(Y_pred) or not Y_pred.any(axis=1).all()):
            raise make_component_error(activation, "must choose exactly one class for each row")
        return np.asarray(Y_pred)
