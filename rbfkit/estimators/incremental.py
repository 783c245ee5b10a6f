"""`partial_fit`: validate a batch, then update the model or refit it on the buffered rows."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from rbfkit.data.features import Column
from rbfkit.data.findings import emit_warnings
from rbfkit.data.frames import build_features, infer_column_types, make_feature_names, to_pandas
from rbfkit.data.outliers import check_feature_outliers
from rbfkit.dataset.class_merging import merge_outputs
from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.estimator_inputs import build_dataset
from rbfkit.errors import RbfkitError, warn_user
from rbfkit.estimators.base import NetworkEstimator
from rbfkit.estimators.buffering import RowBuffer
from rbfkit.estimators.groups import TrainingGroups
from rbfkit.network.model import Model
from rbfkit.tasks.base import Task
from rbfkit.training.fitting import fit_fixed_spec
from rbfkit.training.incremental import checks
from rbfkit.training.incremental.classes import add_outputs, align_outputs
from rbfkit.training.incremental.duplicate_batches import count_repeated_rows, record_batch
from rbfkit.training.incremental.update import check_updatable, update_model
from rbfkit.training.spec import NetworkSpec

PARTIAL_FIT_SOURCE = checks.BatchSource("partial_fit", "force=True")
# scikit-learn's estimator checks require that partial_fit accepts a small batch that `fit` has seen.
MAX_SKIPPED_ROWS = 32
MIN_DRIFT_ROWS = 100  # a stream's first rows do not establish the range of a column


class IncrementalEstimator(NetworkEstimator):
    __metadata_request__partial_fit: ClassVar = {"groups": True}

    def _partial_fit(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, force: bool, declared: Task | None = None
    ) -> Self:
        """Implement `partial_fit`. `declared` has the classes that the model needs even if `y` lacks them."""
        X, y = to_pandas(X), to_pandas(y)
        if "model_" not in vars(self):
            return self._start_stream(X, y, sample_weight, groups, declared)
        buffer = self._buffer
        if buffer is None:
            check_updatable(self.model_)
        if sample_weight is not None and not np.any(sample_weight):
            return self
        model = _add_declared_classes(self.model_, declared, force)

        def read_batch(columns: tuple[Column, ...]) -> Dataset:
            batch = build_dataset(X, y, self._read_target, sample_weight, groups, columns)
            return align_outputs(batch, model.task)

        batch = read_batch(model.columns)
        if not force:
            if len(batch) <= MAX_SKIPPED_ROWS and count_repeated_rows(model, batch) == len(batch):
                message = "partial_fit skipped a batch that the model has already learned; one pass suffices."
                warn_user(message, stacklevel=3)
                return self
            checks.check_batch(model, batch, PARTIAL_FIT_SOURCE)

        has_new_types = False
        if buffer:
            # The buffer also has the categories that the model has dropped or reordered.
            filled = infer_column_types(X, model.columns, _find_ignored_columns(model, batch))
            buffer = buffer.replace_columns(filled)
            buffer = buffer.append(read_batch(buffer.columns), groups)
            detected = buffer.detect_text_columns(self._get_declared_kinds())
            buffer, has_new_types = buffer.replace_columns(detected), bool(filled or detected)
        if not has_new_types:
            emit_warnings(batch.findings, stacklevel=3)
            if buffer is None or buffer.fitted_row_count >= MIN_DRIFT_ROWS:
                emit_warnings(model.drift_detector.detect(batch.features.values), stacklevel=3)

        if buffer and (has_new_types or buffer.is_refit_due or not checks.can_update(model, batch)):
            updated, buffer = self._refit(buffer)
        else:
            updated = update_model(model, batch)
        if buffer is None:
            checks.warn_if_undersized(model, updated)
        return self._replace_model(record_batch(updated, model, batch))._set_buffer(buffer)

    def _start_stream(self, X: Any, y: Any, sample_weight: Any, groups: Any, declared: Task | None) -> Self:
        """Fit an unfitted estimator to its first batch, and start the buffer."""
        if isinstance(X, pd.DataFrame) and not any(isinstance(name, str) for name in X.columns):
            X = X.set_axis(make_feature_names(X.shape[1]), axis=1)
        # With explicit columns, `build_dataset` accepts a single row or class.
        features = build_features(X, declared_kinds=self._get_declared_kinds())
        bounds = self._get_target_bounds()
        batch = build_dataset(X, y, self._read_target, sample_weight, groups, features.columns, None, bounds)
        outlier_findings = check_feature_outliers(batch.features, batch.row_indices)
        emit_warnings([*features.findings, *outlier_findings], stacklevel=4)
        batch_task = batch.task
        if not batch_task.has_independent_outputs:
            batch = align_outputs(batch, replace(declared or batch_task, columns=batch_task.columns))
            if len(batch.task.output_names) < 2:
                raise RbfkitError("y has only one class. Pass every class in `classes` to the first call.")
        model, buffer = self._refit(RowBuffer().append(batch, groups))
        return self._finish_fit(model, X, y if batch.task == batch_task else None)._set_buffer(buffer)

    def _refit(self, buffer: RowBuffer) -> tuple[Model, RowBuffer | None]:
        """Fit all buffered rows. Return the model, and the buffer unless it is no longer needed."""
        dataset = buffer.build_dataset()
        self._training_groups = TrainingGroups.from_dataset(dataset)
        if not buffer.is_learnable:
            spec = NetworkSpec(hidden_nodes=1)
            constant_model = fit_fixed_spec(spec, dataset, self._resolve_seed(), thread_count=1)
            return replace(constant_model, notes=()), buffer.mark_fitted()
        return self._fit_dataset(dataset), None if buffer.is_full else buffer.mark_fitted()

    def _set_buffer(self, buffer: RowBuffer | None) -> Self:
        """Set the buffer, which a pickle includes. `save` and `export` write only `model_`."""
        self._buffer = buffer
        self.holds_rows_ = self.model_.can_reveal_rows or buffer is not None
        return self


def _find_ignored_columns(model: Model, batch: Dataset) -> list[int]:
    """Return the indices of the columns that were empty so far, and that `batch` reports as not numeric."""
    names = {name for finding in batch.findings if finding.level == "warning" for name in finding.columns}
    return [i for i, c in enumerate(model.columns) if c.is_number and c.missing == 1 and c.name in names]


def _add_declared_classes(model: Model, declared: Task | None, force: bool) -> Model:
    if declared is None or model.task.has_independent_outputs:
        return model
    task = merge_outputs(model.task, declared)[0]
    if task == model.task:
        return model
    check_updatable(model)
    if not force:
        checks.check_declared_classes(model, task, PARTIAL_FIT_SOURCE)
    return add_outputs(model, task)
