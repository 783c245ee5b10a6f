"""The estimators' methods for inspecting a fitted model and explaining its predictions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from rbfkit.data.disclosure import MIN_SUPPORT
from rbfkit.data.features import Features
from rbfkit.errors import RbfkitError, format_suggestion
from rbfkit.inspection import partial_dependence, term_effects
from rbfkit.inspection.explanation import compute_novelty, rank_node_contributions
from rbfkit.inspection.prototypes import build_prototype_table
from rbfkit.inspection.shapley import compute_contributions
from rbfkit.inspection.word_effects import build_word_table
from rbfkit.network.model import Model
from rbfkit.numerics.arrays import sample_rows
from rbfkit.settings import ensure_sequence

MAX_EFFECT_ROWS = 100


class InspectionMixin:
    model_: Model
    _check_fitted: Callable[[], None]
    _read_features: Callable[[Any], Features]
    _get_max_threads: Callable[[], int]
    _contribution_sign = 1  # -1 where `classes_` reverses the model's two classes

    def prototypes(self) -> pd.DataFrame:
        """Describe each hidden node by the training rows that are nearest to it.

        Returns
        -------
        prototypes : DataFrame
            One row per node, with its fraction of the training rows, their mean targets, and the mean and
            standard deviation of each feature in its original units. Dates are in days since 1970, and
            durations in seconds. A text column has `terms_<column>`: words that are typical of the node.
        """
        self._check_fitted()
        return build_prototype_table(self.model_)

    def explain(self, X: Any, nodes: int = 3) -> pd.DataFrame:
        """List the hidden nodes that contribute most to each prediction.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Input rows. A table is matched to the training columns by name, and an array by position.
        nodes : int, default=3
            The number of nodes to list for each row and predicted output.

        Returns
        -------
        explanation : DataFrame
            One row per input row, predicted output and node. It is indexed like `X` if that is a DataFrame.
        """
        features = self._read_features(X)
        table = rank_node_contributions(self.model_, features, nodes)
        return table.set_axis(X.index[table["row"].to_numpy()]) if isinstance(X, pd.DataFrame) else table

    def contributions(self, X: Any, output: Any = None, background: Any = None) -> pd.DataFrame:
        """Return the Shapley value of each input column for each row of `X`.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Input rows. A table is matched to the training columns by name, and an array by position.
        output : str or int, default=None
            The class, label or target to explain. With labels or more than two classes, the default is each
            row's most probable one.
        background : array-like or DataFrame of shape (n_background, n_features), default=None
            Reference rows, instead of the model's synthetic ones. The run time grows with their number.

        Returns
        -------
        contributions : DataFrame of shape (n_samples, n_features + 1)
            One column per input, and `base`. A row sums to `predict` for a regressor, and to
            `decision_function` for a classifier.
        """
        features = self._read_features(X)
        if background is not None:
            background = self._read_features(background).to_dense()
        result = compute_contributions(self.model_, features, output, background, self._get_max_threads())
        names = [column.name for column in self.model_.columns]
        columns = [*(f"{name} (column)" if name == "base" else name for name in names), "base"]
        table = self._contribution_sign * np.column_stack([result.by_column, result.base_values])
        return pd.DataFrame(table, _get_frame_index(X), columns)

    def effects(self, X: Any = None, columns: Any = None) -> pd.DataFrame:
        """Return the partial dependence of the prediction on each column.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features), default=None
            The rows that supply the grid values and are averaged over; by default the model's background.
        columns : str or list of str, default=None
            Column names; by default every column that the model uses.

        Returns
        -------
        effects : DataFrame
            One row per `column` and grid `value`, with the mean prediction when the column has that value.
            The values of a text column are its most influential terms, each added to the background rows.
        """
        self._check_fitted()
        model = self.model_
        names = [column.name for column in model.columns]
        for name in ensure_sequence(columns):
            if name not in names:
                raise RbfkitError(f"The model has no column {name!r}. {format_suggestion(name, names)}")
        indices = model.find_used_columns() if columns is None else map(names.index, ensure_sequence(columns))
        if X is None:
            effects = [partial_dependence.compute_background_dependence(model, index) for index in indices]
        else:
            features = self._read_features(X)
            rows = features.take(sample_rows(len(features), MAX_EFFECT_ROWS, np.random.default_rng(0)))
            effects = [
                partial_dependence.compute_partial_dependence(model, index, rows, features.take_column(index))
                for index in indices
            ]
        return partial_dependence.build_dependence_table(model, [effect for effect in effects if effect])

    def explain_words(self, X: Any, output: Any = None) -> pd.DataFrame:
        """Return the effect of the words in each row's text columns.

        Parameters
        ----------
        X : {array-like, DataFrame} of shape (n_samples, n_features)
            Input rows. A table is matched to the training columns by name, and an array by position.
        output : str or int, default=None
            The class, label or target to explain, as in `contributions`.

        Returns
        -------
        words : DataFrame
            One row per input `row`, text `column` and `word`, for up to 24 words of a string. `effect` is
            the `output` minus its value without the word, in the units of `contributions`. The table is
            indexed like `X` if that is a DataFrame.
        """
        features = self._read_features(X)
        table = build_word_table(self.model_, features, output)
        return table.set_axis(X.index[table["row"].to_numpy()]) if isinstance(X, pd.DataFrame) else table

    def rank_terms(
        self, X: Any = None, count: int = term_effects.TERM_COUNT, groups: Any = None, with_rows: bool = False
    ) -> pd.DataFrame:
        """List the most influential words and pairs of words of each text column, as the report does.

        Parameters
        ----------
        X : {array-like, DataFrame} of shape (n_samples, n_features), default=None
            The rows that supply the terms and their spelling; by default the model's vocabulary does.
        count : int, default=6
            The number of terms that raise each output, and of those that lower it.
        groups : array-like of shape (n_samples,), default=None
            The group of each row of `X`. A term must then occur in five groups, and not only in five rows.
        with_rows : bool, default=False
            Whether to include the terms of `X` that occur in fewer than five.

        Returns
        -------
        terms : DataFrame
            One row per `column`, `output` and `term`, with the `fraction` of the rows that have the term.
            `effect` is the change in the probability or prediction when it is added to a typical row.
        """
        self._check_fitted()
        if count < 1:
            raise RbfkitError(f"count must be at least 1; got {count}.")
        model, features = self.model_, None if X is None else self._read_features(X)
        if groups is not None:
            if features is None or np.shape(groups) != (len(features),):
                raise RbfkitError(
                    f"groups must have one value for each row of X; got shape {np.shape(groups)}."
                )
            groups = pd.factorize(np.asarray(groups), use_na_sentinel=False)[0]
        effects = []
        for column in term_effects.find_used_text_columns(model):
            if features is None:
                terms = term_effects.find_stored_terms(model, column)
            else:
                terms = term_effects.find_frequent_terms(
                    features, column, groups, 1 if with_rows else MIN_SUPPORT
                )
            effects.append(term_effects.compute_term_effects(model, column, terms, count))
        return term_effects.build_term_table(model, effects, count)

    def distance(self, X: Any) -> pd.DataFrame:
        """Measure how far each row of `X` is from the training data.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Input rows. A table is matched to the training columns by name, and an array by position.

        Returns
        -------
        distance : DataFrame of shape (n_samples, 1)
            The column `distance`, which exceeds 1 for rows outside the training distribution.
        """
        features = self._read_features(X)
        return pd.DataFrame({"distance": compute_novelty(self.model_, features)}, _get_frame_index(X))


def _get_frame_index(X: Any) -> pd.Index | None:
    return X.index if isinstance(X, pd.DataFrame) else None
