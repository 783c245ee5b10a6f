"""Buffer the first rows passed to `partial_fit`, until the default network has reached its full size."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from math import log
from typing import Any, Self

import numpy as np
import pandas as pd

from rbfkit.data.columns import find_text_type
from rbfkit.data.features import Column
from rbfkit.dataset.checks import group_text_duplicates
from rbfkit.dataset.dataset import Dataset, concatenate_datasets
from rbfkit.dataset.groups import encode_groups
from rbfkit.numerics.arrays import Array
from rbfkit.training.incremental.classes import align_outputs

MAX_BUFFER_ROWS = 28_000  # the default number of hidden nodes stops growing here
MAX_BUFFER_VALUES = 2**24
REFIT_GROWTH_FACTOR = 1.5
DETECTION_GROWTH_FACTOR = 1.1  # of a column's categories, between tests of whether it is text


@dataclass(frozen=True)
class RowBuffer:
    """The buffered batches. Refits are geometrically spaced, so they cost a small multiple of one fit."""

    batches: tuple[Dataset, ...] = ()  # each has the categories and classes of all earlier ones
    group_ids: tuple[Array | None, ...] = ()  # per batch, as passed by the caller
    row_count: int = 0
    value_count: int = 0
    class_counts: Counter[str] = field(default_factory=Counter)  # empty unless the task is single-label
    fitted_row_count: int = 0  # `row_count` at the last refit
    fitted_class_counts: Counter[str] = field(default_factory=Counter)

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.batches[-1].features.columns

    @property
    def is_full(self) -> bool:
        return self.row_count >= MAX_BUFFER_ROWS or self.value_count >= MAX_BUFFER_VALUES

    @property
    def is_learnable(self) -> bool:
        return self.row_count > 1 and len(self.class_counts) != 1

    @property
    def is_refit_due(self) -> bool:
        """Whether the rows, or one class in a stream sorted by class, grew by `REFIT_GROWTH_FACTOR`."""
        if self.is_full and self.is_learnable:
            return True
        new_row_count = self.row_count - self.fitted_row_count
        for name, count in self.class_counts.items():
            fitted_count = self.fitted_class_counts[name]
            is_dominant = count - fitted_count > new_row_count / 2
            if not fitted_count or (is_dominant and count >= REFIT_GROWTH_FACTOR * fitted_count):
                return True
        return self.row_count >= REFIT_GROWTH_FACTOR * self.fitted_row_count

    def append(self, batch: Dataset, groups: Any) -> Self:
        """Return a buffer with a copy of `batch`, since the caller may reuse its arrays."""
        batch = batch.take(np.arange(len(batch)))
        ids = None if groups is None else np.array(groups, object)[batch.row_indices]
        names = map(str, batch.task.output_names)
        new_counts = Counter(dict(zip(names, batch.Y.sum(axis=0).tolist(), strict=True)))
        return replace(
            self,
            batches=(*self.batches, batch),
            group_ids=(*self.group_ids, ids),
            row_count=self.row_count + len(batch),
            value_count=self.value_count + batch.features.values.size + batch.Y.size,
            class_counts=Counter() if batch.task.has_independent_outputs else self.class_counts + new_counts,
        )

    def replace_columns(self, replacements: Mapping[int, Column]) -> Self:
        """Return a buffer whose columns at these indices have other types. The values must remain valid."""
        if not replacements:
            return self
        batches = []
        for batch in self.batches:
            columns = tuple(replacements.get(i, column) for i, column in enumerate(batch.features.columns))
            batches.append(replace(batch, features=replace(batch.features, columns=columns)))
        return replace(self, batches=tuple(batches))

    def detect_text_columns(self, categorical_names: Collection[str]) -> dict[int, Column]:
        """Return, by index, the categorical columns that the last batch reveals as text, with that type."""
        detected: dict[int, Column] = {}
        previous_columns = self.batches[-2].features.columns
        for index, (old, new) in enumerate(zip(previous_columns, self.columns, strict=True)):
            old_step, new_step = (
                int(log(1 + len(c.dictionary), DETECTION_GROWTH_FACTOR)) for c in (old, new)
            )
            if new.kind != "categorical" or new.name in categorical_names or old_step == new_step:
                continue
            codes = np.concatenate([batch.features.get_codes(index) for batch in self.batches])
            if text_type := find_text_type(new.name, new.dictionary, codes[codes >= 0]):
                detected[index] = text_type(new.name, new.dictionary, missing_values=new.missing_values)
        return detected

    def mark_fitted(self) -> Self:
        return replace(self, fitted_row_count=self.row_count, fitted_class_counts=self.class_counts)

    def build_dataset(self) -> Dataset:
        """Return all buffered rows, with the categories and classes of the last batch."""
        last = self.batches[-1]
        is_weighted = any(batch.weights is not None for batch in self.batches)
        parts = []
        for batch in self.batches:
            weights = batch.row_weights if is_weighted else None
            parts.append(replace(align_outputs(batch, last.task), weights=weights))
        dataset = concatenate_datasets(parts)
        dataset = replace(dataset, row_indices=np.arange(self.row_count), groups=self._encode_groups())
        return group_text_duplicates(dataset)

    def _encode_groups(self) -> Array | None:
        """Return a group code per row, or None. Rows of a batch without groups are singleton groups."""
        present = [ids for ids in self.group_ids if ids is not None]
        if not present:
            return None
        has_group = np.repeat([ids is not None for ids in self.group_ids], list(map(len, self.batches)))
        codes = self.row_count + np.arange(self.row_count)
        codes[has_group] = encode_groups(np.concatenate(present))
        return np.asarray(pd.factorize(codes)[0])
