"""Assign rows to nodes so that each node that has rows has enough of them for the five-row rule."""

from collections import Counter
from dataclasses import replace

import numpy as np

from rbfkit.data.disclosure import MIN_SUPPORT, count_support, get_group_codes, has_support
from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.duplicates import (
    factorize_rows,
    find_duplicate_rows,
    join_duplicates_with_groups,
    normalize_text_codes,
)
from rbfkit.network.nodes import Nodes
from rbfkit.numerics.arrays import Array, Matrix, issparse


def group_duplicate_rows(dataset: Dataset, is_batch: bool = False) -> Dataset:
    """Return `dataset` with the copies of each row in one group, whatever its folds do with them.

    In an update's batch all equal rows are copies, since it can be too small to rule out chance equality.
    """
    X, codes = normalize_text_codes(dataset.features), find_duplicate_rows(dataset.features)
    equal_rows = factorize_rows(X)
    distinct_count = equal_rows.max() + 1
    if distinct_count < len(dataset) and (is_batch or _has_identifying_columns(X, distinct_count)):
        joined = None if codes is None else join_duplicates_with_groups(codes, equal_rows)
        codes = equal_rows if joined is None or joined.max() == equal_rows.max() else joined
    if codes is None:
        return dataset
    return replace(dataset, duplicate_groups=join_duplicates_with_groups(codes, dataset.groups))


def _has_identifying_columns(X: Matrix, distinct_count: int) -> bool:
    """If two columns each distinguish most distinct rows, equal rows are copies even in a small table."""
    value_counts = [] if issparse(X) else [len(np.unique(column)) for column in X.T]
    return sum(count > max(distinct_count / 2, MIN_SUPPORT) for count in value_counts) >= 2


def get_support_groups(dataset: Dataset) -> Array:
    """Return each row's group code for the five-row rule, under which the copies of a row count once.

    With under `MIN_SUPPORT` groups the rule cannot be met. Each row is then a group, and the model reports
    that it contains rows.
    """
    is_supported = has_support(len(dataset), dataset.split_groups)
    return get_group_codes(len(dataset), dataset.split_groups if is_supported else None)


def has_subset_support(mask: Array, groups: Array | None) -> bool:
    """Return whether the rows in the boolean `mask` meet the five-row rule."""
    return has_support(int(mask.sum()), None if groups is None else groups[mask])


def enforce_node_support(nodes: Nodes, Z: Matrix, assignments: Array, group_codes: Array) -> Array:
    """Return new node indices for the rows of `Z`, which `assignments` gives to their nearest nodes.

    A node with under `MIN_SUPPORT` groups takes the nearest rows that other nodes can spare. Failing that,
    its rows go to the nearest remaining node. The sets are disjoint: the difference between the means of two
    overlapping sets could be a single row.
    """
    support = count_support(assignments, group_codes, len(nodes))
    if support.min() >= MIN_SUPPORT:
        return assignments
    candidates = np.argsort(-support, kind="stable")[: max(len(assignments) // MIN_SUPPORT, 1)]
    assignments = _restrict_to_nodes(nodes, Z, assignments, candidates)
    support = count_support(assignments, group_codes, len(nodes))
    row_counts = Counter(zip(assignments.tolist(), group_codes.tolist(), strict=True))  # by node and group
    for node in candidates[support[candidates] < MIN_SUPPORT].tolist():
        for row in np.argsort(nodes.take(np.array([node])).compute_r2(Z)[:, 0], kind="stable").tolist():
            donor, group = int(assignments[row]), int(group_codes[row])
            donor_loses_group = row_counts[donor, group] == 1
            if row_counts[node, group] or (donor_loses_group and support[donor] <= MIN_SUPPORT):
                continue
            assignments[row] = node
            row_counts[donor, group] -= 1
            row_counts[node, group] += 1
            support[donor] -= donor_loses_group
            support[node] += 1
            if support[node] == MIN_SUPPORT:
                break
    supported = np.flatnonzero(support >= MIN_SUPPORT)
    return _restrict_to_nodes(nodes, Z, assignments, supported if len(supported) else candidates[:1])


def move_to_supported_means(centers: Array, Z: Array, group_codes: Array) -> Array:
    """K-means can put a center on an isolated row of `Z`, so move each to a mean of `MIN_SUPPORT` groups."""
    nodes = Nodes(centers, np.ones((len(centers), 1)), "euclidean")
    assignments = enforce_node_support(nodes, Z, nodes.compute_r2(Z).argmin(axis=1), group_codes)
    weights = cap_group_weights(assignments, group_codes, np.ones(len(Z)))
    members = (assignments == node for node in np.unique(assignments))
    return np.array([np.average(Z[rows], axis=0, weights=weights[rows]) for rows in members])


def cap_group_weights(assignments: Array, group_codes: Array, weights: Array) -> Array:
    """Scale the row `weights` so that no group outweighs the `MIN_SUPPORT`-th heaviest of its node."""
    pairs, pair_indices = np.unique(np.column_stack([assignments, group_codes]), axis=0, return_inverse=True)
    pair_nodes, pair_weights = pairs[:, 0], np.bincount(pair_indices, weights)
    order, group_counts = np.lexsort((-pair_weights, pair_nodes)), np.bincount(pair_nodes)
    cap_indices = np.cumsum(group_counts) - group_counts + np.minimum(group_counts, MIN_SUPPORT) - 1
    caps = pair_weights[order[cap_indices]][pair_nodes]
    return np.asarray(weights * np.minimum(caps / pair_weights, 1)[pair_indices])


def _restrict_to_nodes(nodes: Nodes, Z: Matrix, assignments: Array, allowed_nodes: Array) -> Array:
    """Move the rows of all other nodes to their nearest allowed node."""
    assignments, moved_rows = assignments.copy(), np.flatnonzero(~np.isin(assignments, allowed_nodes))
    if len(moved_rows):
        r2 = nodes.take(allowed_nodes).compute_r2(Z[moved_rows])
        assignments[moved_rows] = allowed_nodes[r2.argmin(axis=1)]
    return assignments
