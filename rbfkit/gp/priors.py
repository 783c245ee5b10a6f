"""The kernel as a function of parameters with independent Gaussian priors.

A term's log ARD weight on a feature is a sum of components: one for the term, the feature's kind, its column,
the kind within the column, and the feature itself; and one for the column that all terms share. So few rows
determine the coarse components, and only many rows move the weight of a single feature.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rbfkit.components.contracts import Basis
from rbfkit.gp.kernel import Kernel
from rbfkit.numerics.arrays import Array
from rbfkit.preprocessing.metadata import FeatureKind, FeatureMetadata

MEAN_LOG_WEIGHTS = {"broad": -1.3, "local": 1.0, "linear": -1.5}
LOG_AMPLITUDE_STD = 2.0
LOG_GROUP_MEAN, LOG_GROUP_STD = -2.0, 2.0
LOG_NOISE_MEAN, LOG_NOISE_STD = -1.2, 3.0
FIXED_PARAMETER_STD = 1e-3
# Noise-free smooth targets are best explained by a wide layer of very large amplitude.
DOUBLE_PRECISION_STD_FACTOR = 2.5
MIN_NOISE_VARIANCE = {"single": 3e-4, "double": 1e-13}  # relative to the targets' variance, by precision
MAX_LOG_OFFSET = 12.0
LOW_NOISE_LOG_OFFSET = -8.0

# A parameter's ID is its flat index in (component, term, column, kind, ordinal), so all folds agree on it.
PARAMETER_ID_SHAPE = (8, 16, 2**28, 16, 2**20)


@dataclass(frozen=True)
class KernelPrior:
    """Parameters are offsets from the prior means. The last are the amplitudes, group effect and noise."""

    bases: tuple[Basis, ...]
    log_weights: Array  # (terms, features): the prior means
    parameter_indices: Array  # (components, terms, features): the parameters that add to each log weight
    log_variances: Array  # (layers + 2,): the prior means of the amplitudes, the group effect and the noise
    stds: Array  # (parameters,)
    parameter_ids: Array  # (parameters,): increasing, and the same for any rows of one table
    min_noise_variance: float

    @classmethod
    def from_features(
        cls,
        X: Array,
        metadata: FeatureMetadata,
        bases: tuple[Basis, ...],
        mean_log_amplitudes: tuple[float, float],
        has_linear_term: bool = True,
        ard_scale: float = 1.0,
    ) -> Self:
        """Return the prior for `X`, of shape (rows, features), whose dtype sets the precision.

        `mean_log_amplitudes` are those of the first and the last layer. `ard_scale` multiplies the standard
        deviations of the components that differ between columns.
        """
        layer_count, column, kind = len(bases), metadata.column_ids, metadata.kinds
        ordinal, sibling_counts = metadata.compute_ordinals()
        ordinal = np.where(kind == FeatureKind.CODE, 0, ordinal)
        term = 1 + np.arange(layer_count + has_linear_term)[:, None]
        # A feature that is the only one of its kind in its column already has a component to itself.
        is_redundant = (sibling_counts == 1) | (kind == FeatureKind.CODE)
        # Each component's (term, column, kind, ordinal), with 0 where it is shared, and standard deviation.
        components: list[tuple[tuple[Any, ...], Array | float]] = [
            ((term, 0, 0, 0), 2.0),
            ((term, 0, kind, 0), 1.0),
            ((term, column, 0, 0), 0.8 * ard_scale),
            ((term, column, kind, 0), 0.4 * ard_scale),
            ((term, column, kind, ordinal), np.where(is_redundant, FIXED_PARAMETER_STD, 0.5 * ard_scale)),
            ((0, column, 0, 0), 0.6 * ard_scale),
        ]
        ids = np.zeros((len(components), len(term), len(kind)), np.int64)
        stds = np.empty(ids.shape)
        for index, (coordinates, std) in enumerate(components):
            ids[index] = np.ravel_multi_index((index, *coordinates), PARAMETER_ID_SHAPE)
            stds[index] = std
        unique_ids, first_indices, parameter_indices = np.unique(ids, return_index=True, return_inverse=True)
        layer_means = np.linspace(MEAN_LOG_WEIGHTS["broad"], MEAN_LOG_WEIGHTS["local"], layer_count)
        term_means = np.append(layer_means, MEAN_LOG_WEIGHTS["linear"])[: len(term), None]
        precision = "double" if X.dtype == np.float64 else "single"
        std_factor = DOUBLE_PRECISION_STD_FACTOR if precision == "double" else 1
        amplitude_stds = [LOG_AMPLITUDE_STD * std_factor] * layer_count
        return cls(
            bases,
            np.log(metadata.compute_balanced_weights(X)) + term_means,
            parameter_indices.reshape(ids.shape),
            np.r_[np.linspace(*mean_log_amplitudes, layer_count), LOG_GROUP_MEAN, LOG_NOISE_MEAN],
            np.r_[stds.ravel()[first_indices], amplitude_stds, LOG_GROUP_STD, LOG_NOISE_STD * std_factor],
            np.r_[unique_ids, np.prod(PARAMETER_ID_SHAPE) + np.arange(layer_count + 2)],
            MIN_NOISE_VARIANCE[precision],
        )

    def build_kernel(self, parameters: Array) -> Kernel:
        layer_count = len(self.bases)
        weight_offsets = parameters[self.parameter_indices].sum(axis=0)
        weights = np.exp(self.log_weights + weight_offsets.clip(-2 * MAX_LOG_OFFSET, MAX_LOG_OFFSET))
        variances = np.exp(self.log_variances + parameters[-layer_count - 2 :].clip(None, MAX_LOG_OFFSET))
        amplitudes, (group_variance, noise_variance) = np.split(variances, [layer_count])
        linear = weights[layer_count] if len(weights) > layer_count else np.zeros(weights.shape[1])
        noise_variance += self.min_noise_variance
        ard_weights = weights[:layer_count]
        return Kernel(self.bases, ard_weights, amplitudes, linear, float(group_variance), noise_variance)

    def backward(self, kernel: Kernel, log_gradient: Kernel) -> Array:
        """Convert a gradient in the logs of the kernel's hyperparameters to one in the parameters."""
        term_gradients = np.vstack([log_gradient.ard_weights, log_gradient.linear_variances])
        repeated = np.broadcast_to(term_gradients[: len(self.log_weights)], self.parameter_indices.shape)
        gradient = np.bincount(self.parameter_indices.ravel(), repeated.ravel(), len(self.parameter_ids))
        gradient[-len(self.bases) - 2 : -1] = [*log_gradient.amplitudes, log_gradient.group_variance]
        gradient[-1] = log_gradient.noise_variance * (1 - self.min_noise_variance / kernel.noise_variance)
        return gradient

    def make_low_noise_start(self, log_weight_offset: float) -> Array:
        """Return parameters with almost no noise, and `log_weight_offset` on the first layer's weights."""
        parameters = np.zeros(len(self.parameter_ids))
        parameters[self.parameter_indices[0, 0, 0]] = log_weight_offset
        parameters[-1] = LOW_NOISE_LOG_OFFSET
        return parameters

    def make_warm_start(self, source_ids: Array, source_parameters: Array) -> Array:
        """Return the parameters that were learned on other rows, with 0 for an ID that `source_ids` lacks."""
        _, indices, source_indices = np.intersect1d(self.parameter_ids, source_ids, True, return_indices=True)
        parameters = np.zeros(len(self.parameter_ids))
        parameters[indices] = source_parameters[source_indices]
        return parameters
