"""The classifiers."""

from typing import Any, Self, cast

import numpy as np
from sklearn.base import ClassifierMixin

from rbfkit.data.columns import find_label_indices
from rbfkit.dataset.estimator_inputs import read_class_targets
from rbfkit.estimators.fitting import FixedSpecMixin, SearchMixin
from rbfkit.estimators.incremental import IncrementalEstimator
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import Array, to_dense
from rbfkit.tasks.classification import Classification


class Classifier(ClassifierMixin, IncrementalEstimator):  # type: ignore[misc]
    classes_: Array
    _read_target = staticmethod(read_class_targets)

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        force: bool = False,
    ) -> Self:
        """Learn from another batch of rows. One pass over the data is enough.

        An unfitted estimator buffers its first batches, and refits on them as they grow.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Training rows. A table may have categorical columns, text, dates and missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Class labels, or a 0/1 label indicator matrix.
        classes : array-like of shape (n_classes,), default=None
            Declares classes that `y` has not had yet. Other classes are added when they occur.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.
        groups : array-like of shape (n_samples,), default=None
            Group ids, which are compared across buffered batches.
        force : bool, default=False
            Skip the checks that raise RbfkitError for renamed or swapped classes, a new class without costs,
            and a repeated batch.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        declared = None if classes is None else read_class_targets(classes)[0]
        return self._partial_fit(X, y, sample_weight, groups, force, declared)

    def _replace_model(self, model: Model) -> Self:
        typed_classes, old_classes = self._output_classes, self._task.classes
        super()._replace_model(model)
        if self._task.classes == old_classes:
            self._set_classes(typed_classes)
        return self

    def decision_function(self, X: Any) -> Array:
        """Return the raw outputs for `X`.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Input rows. A table is matched to the training columns by name, and an array by position.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            For two classes, half the difference of their outputs, which is positive for `classes_[1]`.
        """
        outputs = self._compute_outputs(self._read_features(X))
        outputs = outputs.take(self._class_order, axis=1)
        return (outputs[:, 1] - outputs[:, 0]) / 2 if self._task.is_binary else outputs

    def predict(self, X: Any) -> Array:
        """Predict the class, or the labels, of each row of `X`.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Input rows. A table is matched to the training columns by name, and an array by position.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,) or (n_samples, n_labels)
            Class labels or, for multi-label data, a 0/1 indicator matrix.
        """
        outputs = self._compute_outputs(self._read_features(X))
        decisions = self.model_.output_layer.predict_part("decided", outputs)
        if self._task.has_independent_outputs:
            return decisions.astype(self._y_type)
        return np.asarray(self._output_classes[decisions.argmax(axis=1)])

    def predict_proba(self, X: Any) -> Array:
        """Predict the probability of each class or label.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Input rows. A table is matched to the training columns by name, and an array by position.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        outputs = self._compute_outputs(self._read_features(X))
        return self.model_.output_layer.predict_part("probabilities", outputs).take(self._class_order, axis=1)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the natural logarithm of `predict_proba`.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Input rows. A table is matched to the training columns by name, and an array by position.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        probabilities = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(probabilities))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on `X` and `y`.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Input rows. A table is matched to the training columns by name, and an array by position.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            True labels. Numbers and booleans match classes that were read from a file as strings.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.

        Returns
        -------
        score : float
            The mean accuracy; for multi-label data, the subset accuracy.
        """
        self._check_fitted()
        if isinstance(self.classes_[0], str) and np.ndim(y) == 1 and np.asarray(y).dtype.kind in "biuf":
            labels, codes = np.unique(y, return_inverse=True)
            indices = find_label_indices(map(str, labels), self.classes_)
            y = np.where(np.less(indices, 0), list(map(str, labels)), self.classes_[indices])[codes]
        return float(super().score(X, y, sample_weight))

    @property
    def _task(self) -> Classification:
        return cast(Classification, self.model_.task)

    def _set_model(self, model: Model, y: Any = None) -> Self:
        super()._set_model(model, y)
        self._y_type = getattr(y, "dtype", int)
        keeps_y_type = y is not None and not self._task.has_independent_outputs
        self._set_classes(np.unique(to_dense(y)) if keeps_y_type else np.array(self._task.classes))
        self.weights_, self.bias_ = self.weights_[:, self._class_order], self.bias_[self._class_order]
        return self

    def _set_classes(self, output_classes: Array) -> None:
        """Set `classes_` in NumPy's sort order, which scikit-learn's scorers assume.

        That order puts "10" before "9", whereas `output_classes`, the model's order, sorts such strings by
        value.
        """
        is_multilabel = self._task.has_independent_outputs
        self._output_classes = output_classes
        self._class_order = np.arange(len(output_classes)) if is_multilabel else np.argsort(output_classes)
        self.classes_ = output_classes[self._class_order]
        self._contribution_sign = -1 if self._task.is_binary and self._class_order[0] == 1 else 1

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class RBFClassifier(Classifier, FixedSpecMixin):
    """A radial basis function network with fixed settings, for single-label or multi-label classification.

    Parameters
    ----------
    spec : NetworkSpec, AverageSpec, DistilledSpec or dict, default=None
        The network's settings; None selects every default. Nested parameters such as `spec__width` and
        `spec__clusterer__p` address them.
    random_state : int, RandomState instance or None, default=None
        Seeds center placement, the folds and every other random choice.
    n_jobs : int, default=None
        The number of threads for large tables, which does not affect the result. None is BLAS's thread limit.
    categorical : sequence of str, default=None
        Columns to read as categories, although they look like numbers or text. Those of an array are named
        `x0`, `x1` and so on.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, in NumPy's sort order; for multi-label data, the labels in column order.
    centers_ : ndarray of shape (n_nodes, n_components)
        The centers of every layer's nodes, in the space after scaling and reducers. If the networks of an
        average differ in that space, an object array with one vector per node.
    spreads_ : ndarray of shape (n_nodes, n_components)
        Each node's length scale along each feature of that space.
    weights_ : ndarray of shape (n_design_columns, n_classes)
        The output weights. The raw outputs are `transform(X) @ weights_ + bias_`.
    bias_ : ndarray of shape (n_classes,)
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
    RBFClassifierCV : Selects the settings by cross-validation.

    Examples
    --------
    >>> import rbfkit
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> classifier = rbfkit.RBFClassifier({"hidden_nodes": 12}, random_state=0).fit(X, y)
    >>> classifier.predict(X[[0, 50, 100]])
    array([0, 1, 2])
    >>> classifier.predict_proba(X).shape
    (150, 3)
    """


class RBFClassifierCV(Classifier, SearchMixin):
    """A radial basis function network classifier whose settings are selected by cross-validation.

    Parameters
    ----------
    network : dict, default=None
        The search space, as in a study's `network` block. None selects the default search.
    search : SearchSpec or dict, default=None
        The number of trials, the metric and other options, as in a study's `search` block.
    cv : int, cross-validation splitter or list of splits, default=3
        An integer is a number of stratified folds that do not split `groups`.
    random_state : int, RandomState instance or None, default=None
        Seeds center placement, the folds and every other random choice.
    n_jobs : int, default=None
        The number of threads for large tables, which does not affect the result. None is BLAS's thread limit.
    categorical : sequence of str, default=None
        Columns to read as categories, although they look like numbers or text. Those of an array are named
        `x0`, `x1` and so on.

    Attributes
    ----------
    best_spec_ : NetworkSpec or AverageSpec
        The selected settings.
    best_score_ : float or None
        The inner cross-validation score, or None if there was nothing to search. It is optimistically biased,
        since it selected the model; `rbfkit.optimize` gives a nested estimate.
    trials_ : DataFrame
        One row per trial.
    classes_ : ndarray of shape (n_classes,)
        The class labels, in NumPy's sort order; for multi-label data, the labels in column order.
    centers_ : ndarray of shape (n_nodes, n_components)
        The centers of every layer's nodes, in the space after scaling and reducers. If the networks of an
        average differ in that space, an object array with one vector per node.
    spreads_ : ndarray of shape (n_nodes, n_components)
        Each node's length scale along each feature of that space.
    weights_ : ndarray of shape (n_design_columns, n_classes)
        The output weights. The raw outputs are `transform(X) @ weights_ + bias_`.
    bias_ : ndarray of shape (n_classes,)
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
    RBFClassifier : Fits one network with fixed settings.
    optimize : Scores the search by nested cross-validation.

    Examples
    --------
    >>> import rbfkit
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> space = {"hidden_nodes": rbfkit.Range(8, 20)}
    >>> classifier = rbfkit.RBFClassifierCV(space, {"trials": 4}, random_state=0).fit(X, y)
    >>> len(classifier.trials_)
    4
    >>> classifier.score(X, y) > 0.9
    True
    """
