"""A fitted network: the function from a table's columns to raw outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rbfkit.components.contracts import Arrays, Reducer, is_declared_with
from rbfkit.data.disclosure import MIN_SUPPORT
from rbfkit.data.features import Features
from rbfkit.network.design import DesignMatrix
from rbfkit.network.nodes import Nodes
from rbfkit.network.posterior import Posterior
from rbfkit.network.sufficient_statistics import SufficientStatistics
from rbfkit.network.terms import LinearTerm, RadialTerm, Term, split_weights
from rbfkit.numerics.arrays import Array, Matrix, issparse, to_dense
from rbfkit.numerics.steps import Step, apply_steps
from rbfkit.numerics.threads import map_row_blocks
from rbfkit.preprocessing.pipeline import TableEncoder
from rbfkit.registry.checked_calls import call_component, check_array

FINITE_DIFFERENCE_STEP = 1e-6
MIN_POSTERIOR_BLOCK_ROWS = 96  # with fewer, reading a factor from memory takes longer than multiplying by it


@dataclass(frozen=True)
class ReducerStep(Step):
    """A plugin's reducer that does not implement `plain_steps`."""

    part_type = "reducer"

    reducer: Reducer
    fitted: Arrays

    def __call__(self, X: Matrix) -> Matrix:
        X = X if self.reducer.sparse else to_dense(X)
        reduced = call_component(self.reducer, self.reducer.transform, X, self.fitted)
        check_array(self.reducer, "the new features", reduced, X.shape[0], None)
        return reduced if issparse(reduced) else np.ascontiguousarray(reduced, np.float64)

    def backward(self, X: Array, gradient: Array) -> Array:
        """Backpropagate `gradient` by central finite differences."""
        steps = FINITE_DIFFERENCE_STEP * np.eye(X.shape[1])
        slopes = (to_dense(self(X + step) - self(X - step)) / (2 * FINITE_DIFFERENCE_STEP) for step in steps)
        return np.column_stack([(slope * gradient).sum(axis=1) for slope in slopes])


def build_reducer_steps(reducer: Reducer, fitted: Arrays) -> tuple[Step, ...]:
    """Return built-in steps if the reducer provides them, so that the saved model needs no plugin."""
    steps = None
    if is_declared_with(reducer, "plain_steps", "transform"):
        steps = call_component(reducer, reducer.plain_steps, fitted)
    return (ReducerStep(reducer, fitted),) if steps is None else steps


@dataclass(frozen=True)
class NodeStatistics:
    """For each node, averages over the training rows that are nearest to it, weighted by its output."""

    feature_indices: Array  # the encoded features that the statistics cover
    mean: Array  # (nodes, features), in the columns' original units
    deviation: Array
    target_means: Array  # (nodes, outputs): class fractions, or the mean of each target
    row_fractions: Array  # (nodes,)
    mean_activations: Array  # the mean of each column of the radial terms, over all rows
    feature_range: Array  # (2, features): the minimum and the maximum
    distance_percentiles: Array  # (101,): of a row's distance to the nearest center other than itself
    can_reveal_rows: bool = True  # whether a center equals a training row; assumed if a file omits it


@dataclass(frozen=True)
class Network:
    encoder: TableEncoder
    steps: tuple[Step, ...]  # from the encoded features to the space of the centers
    terms: tuple[Term, ...]  # radial layers, which share their centers, then any linear term
    weights: Array  # (the terms' columns, outputs)
    bias: Array
    settings: dict[str, Any]  # provenance, for display only
    max_categories: int  # a column with more categories is high-cardinality
    min_category_rows: int  # a category with fewer rows counts as unseen
    cluster_width: float | None = None  # the ratio of spreads to cluster deviations, for `spread: cluster`
    statistics: NodeStatistics | None = None  # None in the temporary models of a search
    sufficient_statistics: SufficientStatistics | None = None  # None if the network cannot be updated
    added_categories: Array | None = None  # (categories, 2): the column and code of each that updates added
    posterior: Posterior | None = None  # of a regressor

    @property
    def layers(self) -> list[RadialTerm]:
        return [term for term in self.terms if isinstance(term, RadialTerm)]

    @property
    def can_factor_reveal_rows(self) -> bool:
        """Whether a combination of the stored Gram factor's columns may isolate a training row.

        A linear term's columns can, as for an indicator that only one row has. With few rows, any can.
        """
        statistics = self.sufficient_statistics
        if not statistics or not statistics.packed_factor.size:
            return False
        has_linear_term = len(self.terms) > len(self.layers)
        return has_linear_term or statistics.row_count < MIN_SUPPORT * len(statistics.projected_targets)

    @property
    def can_posterior_reveal_rows(self) -> bool:
        """Whether the posterior's factor isolates a training row. Unlike the statistics, it is exported."""
        if not self.posterior or not (weights := self.posterior.weights):
            return False
        statistics, linear = self.sufficient_statistics, self.terms[-1]
        row_count = statistics.row_count if statistics else round(weights.packed_factor[0] ** 2)
        has_rare_feature = isinstance(linear, LinearTerm) and weights.has_single_row_feature(
            linear, row_count
        )
        return has_rare_feature or row_count <= len(weights.columns)

    @property
    def node_statistics(self) -> NodeStatistics:
        assert self.statistics, "the network has no node statistics"
        return self.statistics

    @property
    def nodes(self) -> Nodes:
        """The nodes of the first layer."""
        return self.layers[0].nodes

    @property
    def node_weights(self) -> Array:
        """The weights of the radial terms, (layers, nodes, outputs)."""
        return self.weights[: sum(map(len, self.layers))].reshape(len(self.layers), len(self.nodes), -1)

    def preprocess(self, features: Features) -> Matrix:
        return self._append_added_categories(apply_steps(self.steps, self.encoder(features)), features)

    def _append_added_categories(self, X: Matrix, features: Features) -> Matrix:
        """Append the indicators of `added_categories`, which only the linear term reads."""
        if self.added_categories is None:
            return X
        return np.hstack([X, features.values[:, self.added_categories[:, 0]] == self.added_categories[:, 1]])

    def build_design(self, features: Features, threads: int = 1) -> DesignMatrix:
        return DesignMatrix(self.preprocess(features), self.terms, threads)

    def compute_outputs(self, features: Features, threads: int = 1) -> Array:
        return np.asarray(self.build_design(features, threads).matmul(self.weights) + self.bias)

    def compute_moments(self, features: Features, threads: int = 1) -> tuple[Array, Array]:
        """Return the raw outputs and their posterior variances, both (rows, outputs)."""
        if not (posterior := self.posterior):
            outputs = self.compute_outputs(features, threads)
            return outputs, np.zeros(outputs.shape)
        design, term_weights = self.build_design(features, threads), split_weights(self.weights, self.terms)

        def compute_block(rows: slice) -> Array:
            X, parts = design.X[rows], design.compute_term_blocks(rows)
            outputs = sum(map(np.matmul, parts, term_weights, strict=True), self.bias)
            return np.array(
                [outputs, posterior.compute_variances(parts, lambda layer: layer.compute_design(X))]
            )

        block_size = max(MIN_POSTERIOR_BLOCK_ROWS, 2**19 // design.shape[1])
        outputs, variances = np.hstack(
            list(map_row_blocks(compute_block, len(features), block_size, threads))
        )
        return outputs, variances

    def compute_gradient(self, features: Features) -> Array:
        """Return the gradient of the raw outputs, (rows, outputs, columns)."""
        inputs = [to_dense(self.encoder(features))]
        for step in self.steps:
            inputs.append(to_dense(step(inputs[-1])))
        transformed = inputs.pop()
        X, gradients = self._append_added_categories(transformed, features), []
        for weights in self.weights.T:
            parts = zip(self.terms, split_weights(weights, self.terms), strict=True)
            gradient = np.sum([term.compute_gradient(X, block) for term, block in parts], axis=0)
            gradient = gradient[:, : transformed.shape[1]]
            for step, step_input in zip(reversed(self.steps), reversed(inputs), strict=True):
                gradient = step.backward(step_input, gradient)
            gradients.append(self.encoder.backward(features, gradient))
        return np.stack(gradients, axis=1)

    def find_used_columns(self) -> Array:
        used = self.encoder.find_source_columns(self.find_used_features())
        return used if self.added_categories is None else np.union1d(used, self.added_categories[:, 0])

    def find_used_features(self, outputs: slice = slice(None)) -> Array:
        """Return the encoded features that reach the last step's `outputs`, or a step that mixes them."""
        used = np.arange(self.encoder.feature_count)
        for step in self.steps:
            if (sources := step.get_source_indices(len(used))) is None:
                return np.unique(used)
            used = used[sources]
        return np.unique(used[outputs])
