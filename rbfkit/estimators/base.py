"""The base class of the estimators: nested parameters, fitted attributes, saving and distillation."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from rbfkit.data.features import ColumnKind, Features
from rbfkit.data.findings import emit_warnings
from rbfkit.data.frames import build_features, make_feature_names
from rbfkit.data.outliers import check_feature_outliers
from rbfkit.dataset.checks import group_text_duplicates
from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.estimator_inputs import build_dataset, check_length, with_weights
from rbfkit.dataset.groups import encode_groups
from rbfkit.dataset.target_bounds import TargetBounds
from rbfkit.errors import ConflictError, RbfkitError, SettingError, warn_user
from rbfkit.estimators.buffering import RowBuffer
from rbfkit.estimators.groups import TrainingGroups, infer_groups
from rbfkit.estimators.inspection_mixin import InspectionMixin
from rbfkit.estimators.parameter_hints import check_keywords
from rbfkit.files import check_output_path, write_atomically
from rbfkit.inspection.html_repr import render_model_html
from rbfkit.network.model import DEFAULT_COVERAGE, Model
from rbfkit.network.model_file import serialize_model
from rbfkit.numerics.arrays import Array
from rbfkit.numerics.threads import get_thread_limit, limit_blas_threads, resolve_core_count
from rbfkit.settings import Settings, apply_overrides, translate_validation_errors
from rbfkit.training.distillation.distill import distill_model
from rbfkit.training.spec import DEFAULT_STUDENT_NODES, DistilledSpec, NetworkSpec

if TYPE_CHECKING:
    from rbfkit.export.exporter import Exported

INPUT_METADATA_ATTRIBUTES = ("feature_names_in_", "_y_type", "_is_1d_target")
MAX_SINGLE_THREAD_ROWS = 1000


class NetworkEstimator(InspectionMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    random_state: int | np.random.RandomState | None
    n_jobs: int | None
    categorical: Sequence[str] | None = None  # a default for estimators that were pickled without it
    _buffer: RowBuffer | None
    _training_groups: TrainingGroups | None = None
    _read_target: ClassVar[staticmethod]  # type: ignore[type-arg]

    # Request `groups` by default, as scikit-learn's group splitters do, so that omitting it cannot leak.
    __metadata_request__fit: ClassVar = {"groups": True}

    def transform(self, X: Any) -> Array:
        """Return the design matrix of `X`: the hidden layer's activations and any linear features.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Input rows. A table is matched to the training columns by name, and an array by position.

        Returns
        -------
        H : ndarray of shape (n_samples, n_design_columns)
            One column per node of each layer, then one per feature of any linear term.
        """
        features = self._read_features(X)
        with limit_blas_threads():
            designs = [network.build_design(features).compute_block().T for network in self.model_.networks]
        return np.ascontiguousarray(_stack_nodes_first(self.model_, designs).T)

    def _fit_dataset(self, dataset: Dataset) -> Model:
        """Return a model fitted to `dataset`. `FixedSpecMixin` and `SearchMixin` implement this."""
        raise NotImplementedError

    def _replace_model(self, model: Model) -> Self:
        """Set a `model` derived from the current one, and keep the input metadata recorded by `fit`."""
        input_metadata = self._get_attributes(*INPUT_METADATA_ATTRIBUTES)
        self._set_model(model).__dict__.update(input_metadata)
        return self

    def _get_attributes(self, *names: str) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in names}

    def distill(
        self, X: Any, hidden_nodes: int = DEFAULT_STUDENT_NODES, sample_weight: Any = None, groups: Any = None
    ) -> Any:
        """Fit a small network to this estimator's outputs on and around the rows of `X`.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The training rows, or many rows from the same distribution.
        hidden_nodes : int, default=64
            The maximum number of hidden nodes.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.
        groups : array-like of shape (n_samples,), default=None
            Group ids. Every stored statistic is then an average over at least five groups. They default to
            the training groups if `X` is the table passed to `fit`, or has a study's groups column.

        Returns
        -------
        estimator : RBFClassifier or RBFRegressor
            A new fitted estimator, which stores no row of `X` and can be exported and updated.
        """
        from rbfkit.estimators import make_estimator

        features, model = self._read_features(X), self.model_
        with translate_validation_errors():
            node_count = DistilledSpec(teacher=NetworkSpec(), hidden_nodes=hidden_nodes).hidden_nodes
        row_count = len(features)
        dataset = Dataset(features, model.task, np.empty((row_count, 0)), np.arange(row_count))
        if groups is None:
            groups = infer_groups(X, features.values, model, self._training_groups)
        if groups is not None:
            check_length(row_count, "groups", groups)
            dataset = replace(dataset, groups=encode_groups(groups))
        dataset, rng = with_weights(dataset, sample_weight), np.random.default_rng(self._resolve_seed())
        student = distill_model(model, dataset, node_count, rng, with_metadata=True)
        warn_user(*student.notes, stacklevel=2)
        small = make_estimator(model).set_params(random_state=self.random_state, n_jobs=self.n_jobs)
        small.__dict__.update(self._get_attributes(*INPUT_METADATA_ATTRIBUTES, "_output_classes"))
        return small.set_params(spec=make_estimator(student).spec)._replace_model(student)

    def save(self, path: str | Path) -> None:
        """Write the model file that `rbfkit.load` and the command line read.

        Parameters
        ----------
        path : str or Path
            The output file. An existing file is replaced only if it is a model file.
        """
        self._check_fitted()
        check_output_path(Path(path), "model")
        write_atomically(Path(path), serialize_model(self.model_))

    def export(
        self,
        path: str | Path,
        *,
        with_rows: bool = False,
        coverage: float = DEFAULT_COVERAGE,
        precision: str = "auto",
    ) -> Exported:
        """Write the model as ONNX, C or a standalone Python module.

        Parameters
        ----------
        path : str or Path
            The output file. Its suffix selects the format: `.onnx`, `.c` (with a `.h`) or `.py`.
        with_rows : bool, default=False
            Allow the export of a model from which training rows can be read; see `holds_rows_`.
        coverage : float, default=0.9
            The coverage of a regressor's prediction intervals.
        precision : {'auto', 'float', 'double'}, default='auto'
            The floating-point type of C code. 'auto' selects `float` if that is accurate enough.

        Returns
        -------
        exported : Exported
            A record of the files written and of their verification against this estimator.
        """
        from rbfkit.export.exporter import export_model

        self._check_fitted()
        exported = export_model(self.model_, Path(path), None, with_rows, coverage, precision)
        warn_user(*exported.notes, stacklevel=2)
        return exported

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the estimator's parameters.

        Parameters
        ----------
        deep : bool, default=True
            Include nested settings, such as `spec__width`.

        Returns
        -------
        params : dict
            Parameter names mapped to their values.
        """
        params: dict[str, Any] = super().get_params(deep=False)
        for name in list(params) if deep else ():
            with suppress(RbfkitError):  # `fit` reports invalid settings
                params |= _iter_nested_params(name, self._get_nested_settings(name))
        return params

    def set_params(self, **params: Any) -> Self:
        """Set the estimator's parameters.

        Parameters
        ----------
        **params : dict
            Parameters or nested settings, such as `spec__clusterer__p`. An unknown name or an invalid nested
            value raises immediately; settings that conflict raise in `fit`.

        Returns
        -------
        self : object
            The estimator.
        """
        check_keywords(type(self).__name__, self.get_params(deep=False), params)
        super().set_params(**{key: value for key, value in params.items() if "__" not in key})
        for name in {key.partition("__")[0] for key in params if "__" in key}:
            prefix = f"{name}__"
            nested = {k.removeprefix(prefix): value for k, value in params.items() if k.startswith(prefix)}
            with translate_validation_errors(name):
                block = self._get_nested_settings(name)
                if block is None:
                    raise SettingError(f"{type(self).__name__} has no nested settings under {name!r}.")
                settings = apply_overrides(block, nested)
                # Defer conflicts to `fit`, so that they fail only one candidate of a grid search.
                with suppress(ConflictError), translate_validation_errors():
                    settings = block.model_validate(settings) if isinstance(block, Settings) else settings
            setattr(self, name, settings)
        return self

    def _get_nested_settings(self, name: str) -> Any:
        """Return the settings that parameters such as `<name>__width` address, or None."""

    def _get_target_bounds(self) -> TargetBounds | None:
        """Return a regressor's validated `target_bounds`."""

    def _find_encoded_columns(self) -> dict[str, ColumnKind]:
        """Return the type of each column that the setting `encoders` names."""
        raise NotImplementedError

    def _get_declared_kinds(self) -> dict[str, ColumnKind]:
        """Return the column types that `categorical` and the setting `encoders` require, by name."""
        kinds = self._find_encoded_columns()
        names = [self.categorical] if isinstance(self.categorical, str) else self.categorical
        for name in map(str, () if names is None else names):
            if kinds.setdefault(name, "categorical") != "categorical":
                raise RbfkitError(f"{name!r} is under both `categorical` and `encoders`. Remove one.")
        return kinds

    def _build_dataset(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Dataset:
        bounds, kinds = self._get_target_bounds(), self._get_declared_kinds()
        dataset = build_dataset(
            X, y, self._read_target, sample_weight, groups, target_bounds=bounds, declared_kinds=kinds
        )
        outlier_findings = check_feature_outliers(dataset.features, dataset.row_indices)
        self._training_groups = TrainingGroups.from_dataset(dataset)
        dataset = self._screen_targets(group_text_duplicates(dataset))
        emit_warnings([*dataset.findings, *outlier_findings], stacklevel=3)
        return dataset

    def _screen_targets(self, dataset: Dataset) -> Dataset:
        """Return the rows to fit. A regressor removes gross errors."""
        return dataset

    def _set_model(self, model: Model, y: Any = None) -> Self:
        """Set `model_` and the fitted attributes. `y` supplies the label types, which a model file lacks."""
        self.model_, self._buffer = model, None
        self.n_features_in_ = len(model.columns)
        names = [column.name for column in model.columns]
        self.__dict__.pop("feature_names_in_", None)
        if names != make_feature_names(len(names)):
            self.feature_names_in_ = np.array(names, object)
        self.n_hidden_nodes_ = model.node_count
        self.holds_rows_ = model.can_reveal_rows
        layers = [layer.nodes for network in model.networks for layer in network.layers]
        self.centers_ = _stack_ragged([nodes.centers for nodes in layers])
        self.spreads_ = _stack_ragged([np.broadcast_to(n.spreads, n.centers.shape) for n in layers])
        members = zip(model.ensemble_weights, model.networks, strict=True)
        self.weights_ = _stack_nodes_first(model, [weight * network.weights for weight, network in members])
        self.bias_ = model.ensemble_weights @ np.array([network.bias for network in model.networks])
        self._n_features_out = len(self.weights_)
        return self

    def _finish_fit(self, model: Model, X: Any, y: Any) -> Self:
        self._set_model(model, y)
        if isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = X.columns.to_numpy(object)
        warn_user(*model.notes, stacklevel=3)
        return self

    def _check_fitted(self) -> None:
        if "model_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call `fit` first.")

    def _read_features(self, X: Any) -> Features:
        self._check_fitted()
        features = build_features(X, self.model_.columns)
        emit_warnings([*features.findings, *self.model_.drift_detector.detect(features.values)], stacklevel=3)
        return features

    def _compute_outputs(self, features: Features) -> Array:
        return self.model_.compute_outputs(features, self._choose_thread_count(features))

    def _choose_thread_count(self, features: Features) -> int:
        return self._get_max_threads() if len(features) > MAX_SINGLE_THREAD_ROWS else 1

    def _get_max_threads(self) -> int:
        return get_thread_limit() if self.n_jobs is None else resolve_core_count(self.n_jobs)

    def _resolve_seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)
        return bundle | {"text/html": self._repr_html_()} if "text/html" in bundle else bundle

    @property
    def _repr_html_(self) -> Callable[[], str]:
        """A function that renders a fitted model's summary above scikit-learn's parameter diagram."""
        render_diagram = super()._repr_html_
        if "model_" not in vars(self):
            return cast("Callable[[], str]", render_diagram)
        return lambda: render_model_html(type(self).__name__, self.model_) + render_diagram()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


def _stack_nodes_first(model: Model, parts: list[Array]) -> Array:
    """Stack `parts`, one per network, with the rows of all radial terms before any linear term's."""
    counts = [sum(map(len, network.layers)) for network in model.networks]
    splits = [np.split(part, [count]) for part, count in zip(parts, counts, strict=True)]
    return np.vstack([radial for radial, _ in splits] + [linear for _, linear in splits])


def _stack_ragged(parts: list[Array]) -> Array:
    """Stack the rows of `parts`, as an object array of vectors if their widths differ."""
    if len({part.shape[1] for part in parts}) == 1:
        return np.vstack(parts)
    return np.fromiter((row for part in parts for row in part), object)


def _iter_nested_params(prefix: str, block: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(block, Settings | dict | tuple | list):
        for key, value in enumerate(block) if isinstance(block, tuple | list) else dict(block).items():
            yield f"{prefix}__{key}", value
            yield from _iter_nested_params(f"{prefix}__{key}", value)
