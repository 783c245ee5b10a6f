"""The two ways to fit an estimator: with fixed settings, or by a hyperparameter search."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.model_selection import check_cv

from rbfkit.data.features import ColumnKind
from rbfkit.data.frames import to_pandas
from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.folds import Split
from rbfkit.dataset.groups import encode_groups
from rbfkit.errors import RbfkitError, warn_user
from rbfkit.estimators.base import NetworkEstimator
from rbfkit.estimators.parameter_hints import with_keyword_hints
from rbfkit.network.model import Model
from rbfkit.registry.registry import load_installed_registry
from rbfkit.search.encoded_columns import find_encoded_columns
from rbfkit.search.ranges import to_builtin
from rbfkit.search.search_config import build_search_config
from rbfkit.search.spec import DEFAULT_INNER_FOLDS, SearchSpec
from rbfkit.search.trials import convert_trials_to_frame, format_trial_failures
from rbfkit.search.tuning import tune_model
from rbfkit.settings import translate_validation_errors
from rbfkit.training.context import FitContext, StageCache
from rbfkit.training.fitting import fit_fixed_spec
from rbfkit.training.spec import AnySpec, get_encoded_columns, parse_model_spec


class FixedSpecMixin(NetworkEstimator):
    @with_keyword_hints
    def __init__(
        self,
        spec: AnySpec | Mapping[str, Any] | None = None,
        *,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        categorical: Sequence[str] | None = None,
    ) -> None:
        self.spec = spec
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.categorical = categorical

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the network.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Training rows. A table may have categorical columns, text, dates and missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Class labels, a 0/1 label indicator matrix, or numeric targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights for the output weights' loss. Rows of weight 0 are dropped.
        groups : array-like of shape (n_samples,), default=None
            Group ids. The folds that calibrate the outputs do not split a group.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        X, y = to_pandas(X), to_pandas(y)
        return self._finish_fit(self._fit_dataset(self._build_dataset(X, y, sample_weight, groups)), X, y)

    def _fit_dataset(self, dataset: Dataset) -> Model:
        spec = self._get_nested_settings("spec")
        return fit_fixed_spec(spec, dataset, self._resolve_seed(), self._get_max_threads())

    def _find_encoded_columns(self) -> dict[str, ColumnKind]:
        return get_encoded_columns(self._get_nested_settings("spec"))

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Return a fitted estimator that wraps `model`, with the spec that produced it."""
        spec: Any = model.settings
        with suppress(RbfkitError):  # a plugin that only training needs may be absent
            spec = parse_model_spec(spec)
        return cls(spec)._set_model(model)

    def _get_nested_settings(self, name: str) -> Any:
        return parse_model_spec({} if self.spec is None else self.spec) if name == "spec" else None


class SearchMixin(NetworkEstimator):
    @with_keyword_hints
    def __init__(
        self,
        network: Any = None,
        search: SearchSpec | Mapping[str, Any] | None = None,
        *,
        cv: Any = DEFAULT_INNER_FOLDS,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        categorical: Sequence[str] | None = None,
    ) -> None:
        self.network = network
        self.search = search
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.categorical = categorical

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search the settings by cross-validation, then fit the best on all rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Training rows. A table may have categorical columns, text, dates and missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Class labels, a 0/1 label indicator matrix, or numeric targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights for the output weights' loss and the scores. Rows of weight 0 are dropped.
        groups : array-like of shape (n_samples,), default=None
            Group ids, which are passed to `cv`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        X, y = to_pandas(X), to_pandas(y)
        dataset = self._build_dataset(X, y, sample_weight, groups)
        group_codes = None if groups is None else encode_groups(groups)
        splits = self._resolve_splits(X, y, group_codes, dataset)
        return self._finish_fit(self._run_search(dataset, splits), X, y)

    def _fit_dataset(self, dataset: Dataset) -> Model:
        if not (self.cv is None or isinstance(self.cv, Integral) or hasattr(self.cv, "split")):
            raise RbfkitError(
                "A list of splits in `cv` cannot index the rows of later batches. Call `fit` on the first "
                "batch and `partial_fit` on the others, or set `cv` to a number or a splitter."
            )
        y = dataset.Y if dataset.task.has_independent_outputs else dataset.Y.argmax(axis=1)
        splits = self._resolve_splits(dataset.features.values, y, dataset.groups, dataset)
        return self._run_search(dataset, splits)

    def _find_encoded_columns(self) -> dict[str, ColumnKind]:
        return find_encoded_columns(self._get_nested_settings("network"), None, load_installed_registry())

    def _run_search(self, dataset: Dataset, splits: int | list[Split]) -> Model:
        with translate_validation_errors("search"):
            settings = self._get_nested_settings("search")
            dataset = dataset.with_costs(settings.costs, settings.positive)
        network, registry = self._get_nested_settings("network"), load_installed_registry()
        config = build_search_config(network, settings, dataset, registry, splits != DEFAULT_INNER_FOLDS)
        seed, thread_count = self._resolve_seed(), self._get_max_threads()
        with closing(StageCache()) as cache:
            context = FitContext(dataset, seed, cache=cache, thread_count=thread_count)
            tuned = tune_model(config, context, splits, lambda _: None, with_metadata=True)
        self.best_spec_, self.best_score_ = tuned.spec, tuned.inner_score
        trials = [vars(trial) for trial in tuned.trials]
        self.trials_ = convert_trials_to_frame(trials)
        if failures := format_trial_failures(trials):
            warn_user(failures, stacklevel=3)
        return tuned.model

    def _get_nested_settings(self, name: str) -> Any:
        if name == "search":
            with translate_validation_errors():
                return SearchSpec.model_validate({} if self.search is None else self.search)
        return to_builtin(self.network) if name == "network" else None

    def _resolve_splits(self, X: Any, y: Any, groups: Any, dataset: Dataset) -> int | list[Split]:
        """Return `cv` as a fold count, or as (train, test) pairs of indices into `dataset`."""
        cv = DEFAULT_INNER_FOLDS if self.cv is None else self.cv
        splitter = check_cv(cv)
        if isinstance(cv, Integral):
            return int(cv)
        indices = np.full(np.shape(y)[0], -1)  # -1 for rows of zero weight, which `dataset` omits
        indices[dataset.row_indices] = np.arange(len(dataset))
        pairs = [(indices[train], indices[test]) for train, test in splitter.split(X, y, groups)]
        splits = [(train[train >= 0], test[test >= 0]) for train, test in pairs]
        if not (nonempty := [(train, test) for train, test in splits if len(train) and len(test)]):
            raise RbfkitError(
                "cv gave no split with both training and test rows. Pass a splitter or a list of splits; "
                "a generator is exhausted after one fit."
            )
        return nonempty
