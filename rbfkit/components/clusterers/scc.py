"""Iterative self-constructing clustering (You, Wu, Lee and Liu, 2019)."""

from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

from rbfkit.components.contracts import Arrays, Clusterer
from rbfkit.components.labels import rarest_label
from rbfkit.numerics.arrays import Array, Matrix, sample_rows
from rbfkit.numerics.compiled import compile_lazily
from rbfkit.numerics.distances import compute_variances
from rbfkit.settings import Search

# The arrays that `cluster_unassigned_rows` needs. Per cluster: its class, −log rho and v0.
INCREMENTAL_STATE_KEYS = ("classes", "limits", "v0")
MAX_BISECTION_STEPS = 14
MIN_NODE_FRACTION = 0.95  # bisection stops when it reaches this fraction of the requested clusters


class SCC(Clusterer):
    """Grows clusters of one class each, with per-cluster deviations. Choose it with `spread: cluster`.

    This is iterative self-constructing clustering (You, Wu, Lee and Liu, 2019, appendix A). A row joins the
    cluster of its class with the highest membership exp(−Σ ((x − c) / v)²) if that is at least `rho`, and
    otherwise starts a cluster. The class of a multi-label row is its `rarest_label`.

    Parameters
    ----------
    rho : float or None, default=None
        The membership threshold, from 0 to 1. If None, bisection finds one that gives about `n_nodes`
        clusters. Otherwise `n_nodes` is ignored.
    v0 : float or None, default=None
        The offset of every deviation. If None, the root mean square distance of the rows from their mean.
    passes : int, default=30
        The maximum number of passes over the rows.

    Examples
    --------
    >>> import numpy as np
    >>> from rbfkit import SCC
    >>> X = np.array([[0.0], [1.0], [10.0], [11.0]])
    >>> fitted = SCC(rho=0, v0=0.1).fit(X, np.hstack([X < 5, X > 5]), 2, np.random.default_rng(0))
    >>> fitted["centers"].ravel(), fitted["deviations"].ravel().round(3)
    (array([ 0.5, 10.5]), array([0.807, 0.807]))
    """

    name = "scc"

    rho: Annotated[float | None, Field(ge=0, le=1), Search(1e-4, 0.9, log=True)] = None
    """The minimum membership at which a row joins a cluster. If unset, `hidden_nodes` sets it."""
    v0: Annotated[float | None, Field(gt=0), Search(0.5, 8, log=True)] = None
    """Added to every deviation. By default the root mean square distance of the rows from their mean."""
    passes: Annotated[int, Field(ge=1)] = 30
    """The maximum number of passes over the rows, since the partition can cycle."""

    def fit(self, X: Matrix, Y: Array, n_nodes: int, rng: Generator) -> Arrays:
        v0 = self.v0 or float(np.sqrt(compute_variances(X).sum())) or 1.0
        labels = rarest_label(Y)
        classes = {label: np.ascontiguousarray(X[labels == label]) for label in np.unique(labels).tolist()}
        if self.rho is None:
            max_rows = max(5000, 20 * n_nodes)
            samples = {label: rows[sample_rows(len(rows), max_rows, rng)] for label, rows in classes.items()}
            return self._bisect_threshold(samples, v0, n_nodes)
        return _cluster_classes(classes, -np.log(self.rho) if self.rho else np.inf, v0, self.passes)

    def _bisect_threshold(self, classes: dict[int, Array], v0: float, count: int) -> Arrays:
        """Bisect on −log rho for the largest clustering of at most `count` clusters, or one per class."""
        best = _cluster_classes(classes, np.inf, v0, 1)
        low, high = 0.0, np.inf
        mean_variance = sum(float(compute_variances(rows).sum()) for rows in classes.values()) / len(classes)
        limit = mean_variance / v0**2 or 1.0
        for _ in range(MAX_BISECTION_STEPS):
            if len(best["centers"]) >= MIN_NODE_FRACTION * count:
                break
            candidate = _cluster_classes(classes, limit, v0, self.passes, max_slots=2 * count)
            if len(candidate["centers"]) > count:
                low = limit
            else:
                high = limit
                best = max(best, candidate, key=lambda clusters: len(clusters["centers"]))
            if not low:
                limit = high / 3
            elif high == np.inf:
                limit = low * 3
            else:
                limit = float(np.sqrt(low * high))
        return best


def cluster_unassigned_rows(X: Array, labels: Array, distances: Array, clusters: Arrays) -> Arrays | None:
    """Return new clusters for the rows that match no cluster of their class, or None if all rows match.

    `distances`, (rows, clusters), are the negative log memberships in `clusters`.
    """
    limit, v0 = float(clusters["limits"].min()), float(clusters["v0"].mean())
    unassigned = ~((distances <= limit) & (labels[:, None] == clusters["classes"])).any(axis=1)
    classes = {label: X[unassigned & (labels == label)] for label in np.unique(labels[unassigned]).tolist()}
    return _cluster_classes(classes, limit, v0, SCC().passes) if classes else None


def _cluster_classes(
    classes: dict[int, Array], limit: float, v0: float, passes: int, max_slots: int = 2**62
) -> Arrays:
    """Cluster the rows of each class independently, since a row can only join a cluster of its class.

    `limit` is −log rho. A class is abandoned when it uses more than `max_slots` cluster slots.
    """
    centers, deviations = [], []
    for rows in classes.values():
        slots, sizes = np.full(len(rows), -1), np.zeros(len(rows), np.int64)
        state = np.zeros((3, *rows.shape))  # for each slot: mean, squared deviations, 1 / deviation
        slot_count = 0
        partition = slots.copy()
        for _ in range(passes):
            slot_count = _run_assignment_pass(rows, limit, v0, slots, sizes, state, slot_count, max_slots)
            previous, partition = partition, _normalize_partition(slots)
            if slot_count > max_slots or (previous == partition).all():
                break
        nonempty = np.flatnonzero(sizes)
        centers.append(state[0, nonempty])
        deviations.append(1 / state[2, nonempty])
    labels = np.repeat(list(classes), list(map(len, centers)))
    return {
        "centers": np.concatenate(centers),
        "deviations": np.concatenate(deviations),
        "classes": labels,
        "limits": np.full(len(labels), min(limit, 1e300)),
        "v0": np.full(len(labels), v0),
    }


@compile_lazily
def _normalize_partition(slots: Array) -> Array:
    """Return, for each row, the first row of its cluster, which is invariant to the numbering of slots."""
    first_rows = np.full(len(slots), -1)
    for i in range(len(slots) - 1, -1, -1):
        first_rows[slots[i]] = i
    return first_rows[slots]


@compile_lazily
def _run_assignment_pass(
    X: Array,
    limit: float,
    v0: float,
    slots: Array,
    sizes: Array,
    state: Array,
    slot_count: int,
    max_slots: int,
) -> int:
    """Remove each row from its cluster and reassign it. Return the number of slots in use.

    `slots` has each row's cluster, or −1. Memberships are compared as negative logs, since they underflow.
    """
    for i in range(len(X)):
        if slots[i] >= 0:
            _update_cluster_moments(X[i], slots[i], -1, v0, sizes, state)
        best, best_distance, free_slot = -1, np.inf, slot_count
        for j in range(slot_count):
            if sizes[j] == 0:
                free_slot = j
                continue
            distance = 0.0
            for f in range(X.shape[1]):
                distance += ((X[i, f] - state[0, j, f]) * state[2, j, f]) ** 2
            if best < 0 or distance < best_distance:
                best, best_distance = j, distance
        if best < 0 or best_distance > limit:
            best, slot_count = free_slot, max(slot_count, free_slot + 1)
        slots[i] = best
        _update_cluster_moments(X[i], best, 1, v0, sizes, state)
        if slot_count > max_slots:
            break
    return slot_count


@compile_lazily
def _update_cluster_moments(x: Array, j: int, sign: int, v0: float, sizes: Array, state: Array) -> None:
    """Add the row `x` to cluster `j` (`sign` = 1) or remove it (−1), by the updates of Welford (1962)."""
    sizes[j] += sign
    size = sizes[j]
    if size == 0:
        state[:, j] = 0.0
        return
    for f in range(len(x)):
        offset = x[f] - state[0, j, f]
        state[0, j, f] += sign * offset / size
        squares = max(state[1, j, f] + sign * offset * (x[f] - state[0, j, f]), 0.0) if size > 1 else 0.0
        state[1, j, f] = squares
        state[2, j, f] = 1 / (np.sqrt(squares / max(size - 1, 1)) + v0)
