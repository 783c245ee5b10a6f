"""The descriptive statistics that a small model stores, computed under the five-row rule."""

from dataclasses import replace

from numpy.random import Generator

from rbfkit.data.disclosure import find_rare_categories, has_support, mask_features
from rbfkit.data.drift import compute_column_profiles
from rbfkit.data.features import Column
from rbfkit.dataset.dataset import Dataset
from rbfkit.network.model import Model
from rbfkit.network.sufficient_statistics import SufficientStatistics
from rbfkit.numerics.arrays import Array
from rbfkit.training.node_statistics import compute_shareable_statistics
from rbfkit.training.partition import get_support_groups
from rbfkit.training.shap_background import add_background
from rbfkit.training.sufficient_statistics import can_store_statistics


def make_shareable(
    student: Model, train: Dataset, sample: Dataset, is_rare: Array, is_rare_suppressed: bool, rng: Generator
) -> Model:
    """Add column profiles, node statistics, background rows and the state for updates to `student`.

    `sample` is the subset of `train` to which its features were fitted. All summaries use that subset:
    the difference between the sums over two nearly equal subsets could be a single row. `is_rare` masks
    the outputs without support, and `is_rare_suppressed` is whether the student is constant in them.
    """
    (network,), groups = student.networks, get_support_groups(sample)
    if not sample.Y.size:
        outputs = network.compute_outputs(sample.features)
        layer = student.output_layer
        sample = replace(sample, Y=layer.predict_part(layer.prediction_parts[-1], outputs))
    statistics = compute_shareable_statistics(network, sample, rng)
    obeys_rule = has_support(len(train), train.split_groups) and is_rare_suppressed
    is_hidden = is_rare & obeys_rule & (sample.Y.dtype == bool)  # numbers are microaggregated already
    target_means = statistics.target_means * ~is_hidden
    statistics = replace(statistics, target_means=target_means, can_reveal_rows=not obeys_rule)
    update_state = None
    if can_store_statistics([network], has_tied_layers=[False]):
        update_state = SufficientStatistics(row_count=len(train), weight_sum=float(train.row_weights.sum()))
        if not student.task.is_least_squares:
            update_state = replace(update_state, inverse_temperature=student.output_layer.inverse_temperature)
    network = replace(network, statistics=statistics, sufficient_statistics=update_state)
    masked = replace(mask_features(sample.features, groups), columns=student.columns)
    columns = _mask_rare_categories(compute_column_profiles(masked), train)
    student = replace(student, columns=columns, networks=(network,), is_shareable=True)
    return add_background(student, sample, rng)


def _mask_rare_categories(columns: tuple[Column, ...], train: Dataset) -> tuple[Column, ...]:
    """Replace the names of rare categories, which may identify people. A student treats them as unseen."""
    public_columns = list(columns)
    for index, column in enumerate(columns):
        if column.kind == "categorical":
            codes = train.features.values[:, index]
            is_rare = find_rare_categories(codes, get_support_groups(train), len(column.dictionary))
            names = (f"(rare level {i})" if is_rare[i] else name for i, name in enumerate(column.dictionary))
            public_columns[index] = replace(column, categories=tuple(names))
    return tuple(public_columns)
