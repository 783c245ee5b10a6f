"""The regressors."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, overload

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from rbfkit.data.frames import to_pandas
from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.estimator_inputs import read_regression_targets
from rbfkit.dataset.target_bounds import TargetBounds, parse_target_bounds
from rbfkit.dataset.target_errors import remove_target_errors
from rbfkit.errors import RbfkitError
from rbfkit.estimators.fitting import FixedSpecMixin, SearchMixin
from rbfkit.estimators.incremental import IncrementalEstimator
from rbfkit.estimators.parameter_hints import with_keyword_hints
from rbfkit.network.distribution import RowDistributions
from rbfkit.network.model import DEFAULT_COVERAGE, Model
from rbfkit.numerics.arrays import Array
from rbfkit.search.spec import DEFAULT_INNER_FOLDS, SearchSpec
from rbfkit.settings import translate_validation_errors
from rbfkit.tasks.regression import Regression
from rbfkit.training.spec import AnySpec

KEEP_OUTLIERS_HINT = "If they are genuine, set `keep_outliers=True`."


class Regressor(RegressorMixin, IncrementalEstimator):  # type: ignore[misc]
    target_bounds: TargetBounds | None
    keep_outliers: bool
    _read_target = staticmethod(read_regression_targets)

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, force: bool = False
    ) -> Self:
        """Learn from another batch of rows. One pass over the data is enough.

        An unfitted estimator buffers its first batches, and refits on them as they grow.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Training rows. A table may have categorical columns, text, dates and missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Target values. NaN marks a missing one, and every row needs at least one.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.
        groups : array-like of shape (n_samples,), default=None
            Group ids, which are compared across buffered batches.
        force : bool, default=False
            Skip the checks that raise RbfkitError for a target in other units, a missing-value code, and a
            repeated batch.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self._partial_fit(X, y, sample_weight, groups, force)

    @overload
    def predict(self, X: Any, return_std: Literal[False] = False) -> Array: ...

    @overload
    def predict(self, X: Any, return_std: Literal[True]) -> tuple[Array, Array]: ...

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Predict the targets for `X`.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Input rows. A table is matched to the training columns by name, and an array by position.
        return_std : bool, default=False
            Also return the standard deviation of each prediction's error.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions, which are 2-D if the training `y` was.
        y_std : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The standard deviations. Returned only if `return_std` is true.
        """
        if not return_std:
            outputs = self._compute_outputs(self._read_features(X))
            return self._drop_target_axis(self.model_.output_layer.predict_part("predicted", outputs))
        rows = self._predict_distribution(X)
        predicted = self.model_.output_layer.predict_part("predicted", rows.outputs)
        return self._drop_target_axis(predicted), self._to_target_units(rows.stds, rows)

    def predict_posterior_std(self, X: Any) -> Array:
        """Return the standard deviation of the fitted function, which leaves out the noise.

        It is small near the training rows, and large between them, beyond them and for an unseen category.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Input rows. A table is matched to the training columns by name, and an array by position.

        Returns
        -------
        posterior_std : ndarray of shape (n_samples,) or (n_samples, n_targets)
            In the units of the targets. It is never larger than the `y_std` of `predict`.
        """
        rows = self._predict_distribution(X)
        if any(part.distribution and part.distribution.reference_stds is None for part in self.model_.parts):
            raise RbfkitError("This model has no posterior, since its file is of format 2. Fit it again.")
        return self._to_target_units(rows.posterior_stds, rows)

    def predict_quantiles(self, X: Any, quantiles: Sequence[float]) -> Array:
        """Return quantiles of the predictive distribution of each row's target.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Input rows. A table is matched to the training columns by name, and an array by position.
        quantiles : sequence of float of length n_quantiles
            Probabilities between 0 and 1, such as `[0.1, 0.5, 0.9]`.

        Returns
        -------
        y_quantiles : ndarray of shape (n_samples, n_quantiles) or (n_samples, n_targets, n_quantiles)
            In the order of `quantiles`.
        """
        probabilities = np.ravel(quantiles)
        if not probabilities.size or probabilities.dtype.kind not in "fiu":
            raise RbfkitError(f"quantiles must be one or more numbers, such as [0.1, 0.9]; got {quantiles}.")
        rows = self._predict_distribution(X)
        return self._drop_target_axis(self.model_.compute_quantiles(rows, probabilities.tolist()))

    def _predict_distribution(self, X: Any) -> RowDistributions:
        features = self._read_features(X)
        return self.model_.predict_distribution(features, self._choose_thread_count(features))

    def _to_target_units(self, stds: Array, rows: RowDistributions) -> Array:
        return self._drop_target_axis(stds * self.model_.output_layer.predict_part("slope", rows.outputs))

    def predict_interval(self, X: Any, coverage: float = DEFAULT_COVERAGE) -> tuple[Array, Array]:
        """Return a prediction interval for each row of `X`.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Input rows. A table is matched to the training columns by name, and an array by position.
        coverage : float, default=0.9
            The expected fraction of true values inside their intervals, for rows from the training
            distribution.

        Returns
        -------
        low : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The lower bounds.
        high : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The upper bounds.
        """
        features = self._read_features(X)
        prediction = self.model_.predict(features, self._choose_thread_count(features), coverage)
        interval = self._drop_target_axis(prediction["interval"])
        return interval[..., 0], interval[..., 1]

    def gradient(self, X: Any) -> Array:
        """Return the gradient of `predict` with respect to the input columns.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Input rows. A table is matched to the training columns by name, and an array by position.

        Returns
        -------
        gradient : ndarray of shape (n_samples, n_features) or (n_samples, n_targets, n_features)
            In the training order and the original units of the columns: per day for a date and per second for
            a duration. It is 0 for a categorical column.
        """
        features = self._read_features(X)
        return self._drop_target_axis(self.model_.compute_gradient(features))

    def _screen_targets(self, dataset: Dataset) -> Dataset:
        return dataset if self.keep_outliers else remove_target_errors(dataset, hint=KEEP_OUTLIERS_HINT)

    def _get_target_bounds(self) -> TargetBounds | None:
        with translate_validation_errors("target_bounds"):
            return parse_target_bounds(self.target_bounds)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², averaged over the targets. Each target is scored on the rows that have it.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Input rows. A table is matched to the training columns by name, and an array by position.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            True values. NaN marks a missing one, and every row needs at least one.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.

        Returns
        -------
        score : float
            The mean of scikit-learn's `r2_score` over the targets that have at least two rows.
        """
        Y_pred, Y = self.predict(X), read_regression_targets(to_pandas(y))[1]
        if Y.shape != Y_pred.shape or not np.isnan(Y).any():
            return float(r2_score(y, Y_pred, sample_weight=sample_weight))
        weights = np.ones(len(Y)) if sample_weight is None else np.asarray(sample_weight)
        scores = [
            r2_score(Y[rows, index], Y_pred[rows, index], sample_weight=weights[rows])
            for index, rows in enumerate(~np.isnan(Y.T))
            if np.count_nonzero(weights[rows]) > 1
        ]
        return float(np.mean(scores))

    def _drop_target_axis(self, array: Array) -> Array:
        return array[:, 0] if self._is_1d_target else array

    def _set_model(self, model: Model, y: Any = None) -> Self:
        self._is_1d_target = len(model.task.output_names) == 1 if y is None else np.asarray(y).ndim == 1
        return super()._set_model(model, y)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class RBFRegressor(Regressor, FixedSpecMixin):
    """A radial basis function network with fixed settings, for regression on one or more targets.

    Parameters
    ----------
    spec : NetworkSpec, AverageSpec, CompositeSpec, DistilledSpec or dict, default=None
        The network's settings; None selects every default. Nested parameters such as `spec__width` and
        `spec__clusterer__p` address them.
    target_bounds : tuple of (float or None, float or None) or dict, default=None
        The range of every target, such as `(0, None)`, or a range for each target by name. Predictions and
        intervals stay within it. By default, a target that is never negative in 50 or more rows has the lower
        bound 0; `(None, None)` prevents that.
    random_state : int, RandomState instance or None, default=None
        Seeds center placement, the folds and every other random choice.
    n_jobs : int, default=None
        The number of threads for large tables, which does not affect the result. None is BLAS's thread limit.
    categorical : sequence of str, default=None
        Columns to read as categories, although they look like numbers or text. Those of an array are named
        `x0`, `x1` and so on.
    keep_outliers : bool, default=False
        Fit every target as it is. By default `fit` leaves out, with a warning, up to five gross errors:
        values whose residuals are too large even for a heavy tail.

    Attributes
    ----------
    centers_ : ndarray of shape (n_nodes, n_components)
        The centers of every layer's nodes, in the space after scaling and reducers. If the networks of an
        average differ in that space, an object array with one vector per node.
    spreads_ : ndarray of shape (n_nodes, n_components)
        Each node's length scale along each feature of that space.
    weights_ : ndarray of shape (n_design_columns, n_targets)
        The output weights. The raw outputs are `transform(X) @ weights_ + bias_`. Under `link: log` they are
        logarithms; otherwise they are the predictions before the targets' bounds apply.
    bias_ : ndarray of shape (n_targets,)
        The intercepts.
    n_hidden_nodes_ : int
        The total number of hidden nodes in the model's networks.
    holds_rows_ : bool
        Whether a training row can be read from the model, or `partial_fit` has buffered rows.
    n_features_in_ : int
        The number of columns seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns seen during `fit`. Defined only if `X` had string column names.

    See Also
    --------
    RBFRegressorCV : Selects the settings by cross-validation.

    Examples
    --------
    >>> import rbfkit
    >>> import numpy as np
    >>> X = np.linspace(0, 6, 100)[:, None]
    >>> y = np.sin(X[:, 0])
    >>> regressor = rbfkit.RBFRegressor({"hidden_nodes": 12}, random_state=0).fit(X, y)
    >>> regressor.predict([[np.pi / 2]]).round(1)
    array([1.])
    >>> low, high = regressor.predict_interval(X, coverage=0.9)
    >>> low.shape
    (100,)
    """

    @with_keyword_hints
    def __init__(
        self,
        spec: AnySpec | Mapping[str, Any] | None = None,
        *,
        target_bounds: TargetBounds | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        categorical: Sequence[str] | None = None,
        keep_outliers: bool = False,
    ) -> None:
        super().__init__(spec, random_state=random_state, n_jobs=n_jobs, categorical=categorical)
        self.target_bounds = target_bounds
        self.keep_outliers = keep_outliers

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Return a fitted estimator that wraps `model`, with the spec and the bounds that produced it."""
        assert isinstance(model.task, Regression)
        pairs = zip(model.task.columns, model.task.bounds, strict=False)
        declared = {name: bounds for name, bounds in pairs if bounds}
        is_uniform = len(set(model.task.bounds)) == 1
        return (
            super()
            .from_model(model)
            .set_params(target_bounds=model.task.bounds[0] if is_uniform else declared or None)
        )


class RBFRegressorCV(Regressor, SearchMixin):
    """A radial basis function network regressor whose settings are selected by cross-validation.

    Parameters
    ----------
    network : dict, default=None
        The search space, as in a study's `network` block. None selects the default search.
    search : SearchSpec or dict, default=None
        The number of trials, the metric and other options, as in a study's `search` block.
    cv : int, cross-validation splitter or list of splits, default=3
        An integer is a number of folds that do not split `groups`.
    target_bounds : tuple of (float or None, float or None) or dict, default=None
        The range of every target, such as `(0, None)`, or a range for each target by name. Predictions and
        intervals stay within it. By default, a target that is never negative in 50 or more rows has the lower
        bound 0; `(None, None)` prevents that.
    random_state : int, RandomState instance or None, default=None
        Seeds center placement, the folds and every other random choice.
    n_jobs : int, default=None
        The number of threads for large tables, which does not affect the result. None is BLAS's thread limit.
    categorical : sequence of str, default=None
        Columns to read as categories, although they look like numbers or text. Those of an array are named
        `x0`, `x1` and so on.
    keep_outliers : bool, default=False
        Fit every target as it is. By default `fit` leaves out, with a warning, up to five gross errors:
        values whose residuals are too large even for a heavy tail.

    Attributes
    ----------
    best_spec_ : NetworkSpec, AverageSpec or CompositeSpec
        The selected settings, which are a `CompositeSpec` if targets are fitted separately.
    best_score_ : float or None
        The inner cross-validation score, or None if there was nothing to search. It is optimistically biased,
        since it selected the model; `rbfkit.optimize` gives a nested estimate.
    trials_ : DataFrame
        One row per trial.
    centers_ : ndarray of shape (n_nodes, n_components)
        The centers of every layer's nodes, in the space after scaling and reducers. If the networks of an
        average differ in that space, an object array with one vector per node.
    spreads_ : ndarray of shape (n_nodes, n_components)
        Each node's length scale along each feature of that space.
    weights_ : ndarray of shape (n_design_columns, n_targets)
        The output weights. The raw outputs are `transform(X) @ weights_ + bias_`. Under `link: log` they are
        logarithms; otherwise they are the predictions before the targets' bounds apply.
    bias_ : ndarray of shape (n_targets,)
        The intercepts.
    n_hidden_nodes_ : int
        The total number of hidden nodes in the model's networks.
    holds_rows_ : bool
        Whether a training row can be read from the model, or `partial_fit` has buffered rows.
    n_features_in_ : int
        The number of columns seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns seen during `fit`. Defined only if `X` had string column names.

    See Also
    --------
    RBFRegressor : Fits one network with fixed settings.
    optimize : Scores the search by nested cross-validation.

    Examples
    --------
    >>> import rbfkit
    >>> import numpy as np
    >>> X = np.linspace(0, 6, 100)[:, None]
    >>> y = np.sin(X[:, 0])
    >>> space = {"hidden_nodes": rbfkit.Range(8, 20)}
    >>> regressor = rbfkit.RBFRegressorCV(space, {"trials": 4}, random_state=0).fit(X, y)
    >>> regressor.score(X, y) > 0.99
    True
    """

    @with_keyword_hints
    def __init__(
        self,
        network: Any = None,
        search: SearchSpec | Mapping[str, Any] | None = None,
        *,
        cv: Any = DEFAULT_INNER_FOLDS,
        target_bounds: TargetBounds | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        categorical: Sequence[str] | None = None,
        keep_outliers: bool = False,
    ) -> None:
        super().__init__(
            network, search, cv=cv, random_state=random_state, n_jobs=n_jobs, categorical=categorical
        )
        self.target_bounds = target_bounds
        self.keep_outliers = keep_outliers
