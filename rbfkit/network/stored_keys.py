"""The keys of `model.rbf`, which are fixed by its format, where they differ from the attributes' names."""

from collections.abc import Mapping
from typing import Any

# For each stored part type, from attribute name to stored key. Renaming a field needs an entry here.
STORED_KEYS: dict[str, dict[str, str]] = {
    "model": {
        "distribution": "intervals",
        "ensemble_weights": "shares",
        "output_layer": "output",
        "is_shareable": "shareable",
    },
    "composite": {"is_shareable": "shareable"},
    "network": {"sufficient_statistics": "memory", "added_categories": "later_levels"},
    "linear": {"feature_range": "range"},
    "statistics": {
        "feature_indices": "features",
        "target_means": "targets",
        "row_fractions": "share",
        "mean_activations": "level",
        "feature_range": "range",
        "distance_percentiles": "reach",
        "can_reveal_rows": "holds_rows",
    },
    "memory": {
        "packed_factor": "triangle",
        "projected_targets": "projected",
        "row_count": "rows",
        "weight_sum": "mass",
        "bias_shift": "shift",
        "is_trend_first": "trend_first",
        "cluster_state": "clusters",
    },
    "intervals": {
        "log_scale_bounds": "log_sizes",
        "coverage_radius": "reach",
        "target_stds": "deviations",
        "error_quantiles": "errors",
        "added_noise_stds": "departure",
    },
}


def to_stored_keys(part_type: str, attributes: Mapping[str, Any]) -> dict[str, Any]:
    stored_keys = STORED_KEYS.get(part_type, {})
    return {stored_keys.get(name, name): value for name, value in attributes.items()}


def from_stored_keys(part_type: str, stored: Mapping[str, Any]) -> dict[str, Any]:
    attribute_names = {key: name for name, key in STORED_KEYS.get(part_type, {}).items()}
    return {attribute_names.get(key, key): value for key, value in stored.items()}
