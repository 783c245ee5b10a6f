"""Regression on one or several targets, with the squared error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Literal, Self, cast

import numpy as np

from rbfkit.components.contracts import Activation, Arrays
from rbfkit.data.features import Column
from rbfkit.errors import SettingError
from rbfkit.numerics.arrays import Array
from rbfkit.tasks.base import EncodedTargets, Label, LinkName, Task
from rbfkit.tasks.bounds import UNBOUNDED, Bounds, fit_clipping_offset, infer_bounds, to_limits
from rbfkit.tasks.output_layer import LOGITS_PER_OUTPUT, OutputLayer

QUANTILE_BIN_COUNT = 8  # in total over all targets
LOG_LINK_MIN_SKEWNESS = 0.75
EXPONENTIAL_RANGE_FACTOR = 10.0  # times the size-weighted mean target: about twice a skewed maximum
MAX_EXPONENT = 230  # keeps the log link's predictions below 1e103


@dataclass(frozen=True)
class LinkLayer(OutputLayer):
    """The inverse link, clipped to the targets' bounds.

    Under the log link, exp(output) is a median; the fitted `factor` corrects it to a mean. The fitted
    `offset` compensates for the change that clipping makes to the mean. Above the fitted `max_exponent`,
    which is far beyond the training targets, the exponential continues along its tangent.
    """

    link: Literal["identity", "log"]
    bounds: tuple[Bounds, ...] = ()  # of each target, or empty if none is bounded
    prediction_parts = ("predicted",)

    @property
    def needs_held_out(self) -> bool:
        return True

    def fit(self, outputs: Array, Y: Array, weights: Array) -> Arrays:
        fitted = {"max_exponent": _compute_max_exponent(Y, weights)} if self.link == "log" else {}
        means = replace(self, fitted=fitted)._invert_link(outputs)
        if self.link == "log":
            fitted["factor"] = np.clip((weights @ Y) / (weights @ means), 0.5, 5)
            means = means * fitted["factor"]
        if self.bounds:
            targets = zip(means.T, Y.T, self._limits.T, strict=True)
            fitted["offset"] = np.array([fit_clipping_offset(m, y, weights, *pair) for m, y, pair in targets])
        return fitted

    def predict_part(self, part: str, outputs: Array) -> Array:
        """Return one of these parts. The first two can be traced.

        - `predicted`: the mean.
        - `inverse`: the inverse link without the corrections to a mean, for quantiles.
        - `slope`: the derivative of the unclipped mean in the raw output.
        - `gradient`: the derivative of `predicted`, which is 0 where it is clipped.
        """
        values = self._invert_link(outputs)
        if part == "inverse":
            return self._clip(values)
        factors = self.fitted.get("factor", 1)
        means = values * factors + self.fitted.get("offset", 0)
        if part == "predicted":
            return self._clip(means)
        slopes = self._compute_exponential(outputs) * factors if self.link == "log" else np.ones_like(values)
        return slopes if part == "slope" else np.where(self._clip(means) == means, slopes, 0)

    def apply_inverse_link(self, raw: Array, outputs: Array) -> Array:
        fitted = {name: array[outputs] for name, array in self.fitted.items()}
        bounds = tuple(self.bounds[index] for index in outputs) if self.bounds else ()
        return replace(self, fitted=fitted, bounds=bounds).predict_part("predicted", raw.T).T

    def remove_bounds(self, mask: Array) -> Self:
        """Return the layer in which the targets in `mask` are unbounded."""
        bounds = tuple(UNBOUNDED if mask[index] else pair for index, pair in enumerate(self.bounds))
        offsets = np.where(mask, 0.0, self.fitted["offset"])
        return replace(self, fitted={**self.fitted, "offset": offsets}, bounds=bounds)

    def raise_max_exponent(self, Y: Array, weights: Array) -> Self:
        """Return the layer whose inverse link is still exponential around the new targets `Y`."""
        if "max_exponent" not in self.fitted:
            return self
        exponents = np.maximum(self.fitted["max_exponent"], _compute_max_exponent(Y, weights))
        return replace(self, fitted={**self.fitted, "max_exponent": exponents})

    @cached_property
    def _limits(self) -> Array:
        return to_limits(self.bounds)

    def _invert_link(self, outputs: Array) -> Array:
        if self.link == "identity":
            return outputs
        values = self._compute_exponential(outputs)
        if "max_exponent" not in self.fitted:  # a model of format 1 or 2
            return values
        factors = 1 + (outputs - self.fitted["max_exponent"]).clip(0, MAX_EXPONENT)
        return cast("Array", values * factors)

    def _compute_exponential(self, outputs: Array) -> Array:
        return np.exp(outputs.clip(-MAX_EXPONENT, self.fitted.get("max_exponent", MAX_EXPONENT)))

    def _clip(self, values: Array) -> Array:
        low, high = self._limits
        values = np.maximum(values, low) if np.isfinite(low).any() else values
        return np.minimum(values, high) if np.isfinite(high).any() else values


def _compute_max_exponent(Y: Array, weights: Array) -> Array:
    """Return (targets,). The size-weighted mean follows the upper tail, and is no single row's value."""
    means = np.average(Y, axis=0, weights=weights[:, None] * Y)
    return np.asarray(np.log(EXPONENTIAL_RANGE_FACTOR * means).clip(-MAX_EXPONENT, MAX_EXPONENT))


@dataclass(frozen=True)
class Regression(Task):
    styles: tuple[Column, ...] = ()  # the number format of each target in the training file
    bounds: tuple[Bounds | None, ...] = ()  # `target_bounds` of each target, None where it is unset; or empty

    name = kind = "regression"
    all_metrics = ("rmse", "mae", "r2", "coverage", "interval_width")
    has_intervals = True
    can_be_noise_free = True
    is_least_squares = True
    has_default_linear_term = True

    @property
    def output_names(self) -> tuple[Label, ...]:
        return self.columns

    @property
    def metrics(self) -> tuple[str, ...]:
        """The default for several targets is R², which does not depend on their units."""
        default = "r2" if len(self.columns) > 1 else "rmse"
        return default, *(name for name in self.all_metrics if name != default)

    def select_targets(self, names: Sequence[str]) -> Regression:
        indices = self.find_column_indices(names)
        styles = tuple(self.styles[index] for index in indices) if self.styles else ()
        bounds = tuple(self.bounds[index] for index in indices) if self.bounds else ()
        return Regression(tuple(names), styles, bounds)

    def to_class_indicators(self, Y: Array) -> Array:
        """Return indicators of each target's quantile bins. Several targets give several labels per row."""
        return np.hstack([codes[:, None] == np.unique(codes) for codes in self.discretize_targets(Y).T])

    def discretize_targets(self, Y: Array) -> Array:
        """Return each target's quantile bin. Its missing values are one more bin."""
        count = max(2, min(QUANTILE_BIN_COUNT // Y.shape[1], len(Y) // 10))
        codes = np.full(Y.shape, count)
        for index, is_present in enumerate(~np.isnan(Y.T)):
            if len(y := Y[is_present, index]):
                codes[is_present, index] = np.searchsorted(np.quantile(y, np.arange(1, count) / count), y)
        return codes

    def encode_targets(self, Y: Array, link: LinkName) -> EncodedTargets:
        if link == "log" and Y.min() <= 0:
            message = f"the log link requires a target above 0; its minimum is {Y.min():g}."
            raise SettingError(message, ("link",))
        values = np.log(Y) if link == "log" else Y
        offset, scale = values.mean(axis=0), values.std(axis=0)
        scale = np.where(np.ptp(values, axis=0) > 0, scale, 1)
        return EncodedTargets((values - offset) / scale, offset, scale)

    def list_candidate_links(self, Y: Array) -> tuple[LinkName, ...]:
        if Y.min() <= 0:
            return ("identity",)
        skewness = (self.encode_targets(Y, "identity").targets ** 3).mean()
        return ("identity", "log") if skewness > LOG_LINK_MIN_SKEWNESS else ("identity",)

    def build_output_layer(self, activation: Activation | None, link: LinkName) -> OutputLayer:
        if activation:
            message = f"{activation.name} is for {activation.task} data, and this is regression. Remove it."
            raise SettingError(message, ("activation",))
        bounds = tuple(pair or UNBOUNDED for pair in self.bounds)
        is_bounded = any(pair != UNBOUNDED for pair in bounds)
        return LinkLayer({}, "log" if link == "log" else "identity", bounds if is_bounded else ())

    def with_inferred_bounds(self, Y: Array) -> Self:
        pairs = zip_longest(self.bounds, Y.T)
        return replace(self, bounds=tuple(declared or infer_bounds(y) for declared, y in pairs))

    def compute_initial_logits(self, targets: Array, weights: Array) -> Array:
        return np.asarray(LOGITS_PER_OUTPUT * np.average(targets, axis=0, weights=weights))

    def compute_loss(self, logits: Array, targets: Array) -> Array:
        errors = self.compute_loss_gradient(logits, targets)
        return np.asarray(np.square(errors).sum(axis=0) * LOGITS_PER_OUTPUT / 2)

    def compute_loss_gradient(self, logits: Array, targets: Array) -> Array:
        return np.asarray(logits / LOGITS_PER_OUTPUT - targets)

    def compute_negative_log_likelihood(
        self, logits: Array, targets: Array, weights: Array
    ) -> tuple[float, Array]:
        """Return the Gaussian value and gradient, with each target's noise variance profiled out."""
        errors = self.compute_loss_gradient(logits, targets)
        effective_rows = weights.sum() / np.sqrt(len(targets))
        squares = np.square(errors) @ weights + 1e-30
        gradient = errors * weights * (effective_rows / LOGITS_PER_OUTPUT / squares[:, None])
        return float(effective_rows * np.log(squares).sum() / 2), gradient
