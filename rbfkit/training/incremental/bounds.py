"""Compare the targets of a batch with the bounds of the model that it will update."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rbfkit.data.findings import format_list
from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.target_bounds import format_bounds
from rbfkit.errors import warn_user
from rbfkit.network.model import Model
from rbfkit.tasks.bounds import mask_out_of_bounds
from rbfkit.tasks.regression import LinkLayer, Regression


def find_bound_violations(model: Model, batch: Dataset, row_offset: int) -> Iterator[str]:
    """Yield a message for each target of `batch` that is outside its declared bounds."""
    assert isinstance(model.task, Regression)
    is_outside = mask_out_of_bounds(batch.Y, model.task.bounds)
    for index, bounds in enumerate(model.task.bounds):
        if bounds and is_outside[:, index].any():
            rows = batch.row_indices[is_outside[:, index]] + row_offset
            yield (
                f"the target {model.task.columns[index]!r} is outside `target_bounds` "
                f"{format_bounds(bounds)} in row {format_list(rows.tolist())}. Correct or remove those rows."
            )


def widen_output_range(model: Model, batch: Dataset) -> Model:
    """Return `model` with an output layer that can predict the targets of `batch`. Declared bounds remain."""
    layer, task = model.output_layer, model.task
    if not isinstance(layer, LinkLayer) or not isinstance(task, Regression):
        return model
    layer = layer.raise_max_exponent(batch.Y, batch.row_weights)
    is_inferred = np.array([bounds is None for bounds in task.bounds or [None]])
    is_violated = is_inferred & mask_out_of_bounds(batch.Y, layer.bounds).any(axis=0)
    if not is_violated.any():
        return replace(model, output_layer=layer)
    names = format_list([task.columns[index] for index in np.flatnonzero(is_violated)])
    message = f"The new rows have negative values of {names}, so its predictions lose the lower bound 0."
    warn_user(message, stacklevel=6)
    return replace(model, output_layer=layer.remove_bounds(is_violated))
