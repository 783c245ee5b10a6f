"""Contract checks for a clusterer."""

from rbfkit.components.contracts import Clusterer
from rbfkit.numerics.arrays import Array, Matrix
from rbfkit.registry.checked_calls import check_array
from rbfkit.testing.call_checks import CallChecker, check_calls, check_sparse_input
from rbfkit.testing.sample_datasets import get_sample_datasets, make_rng


def check_clusterer(clusterer: Clusterer) -> None:
    typical = get_sample_datasets()[0]
    cases = [(sample.scenario, sample.X, sample.Y, min(6, len(sample.Y))) for sample in get_sample_datasets()]
    cases += [
        ("with n_nodes=1", typical.X, typical.Y, 1),
        ("with n_nodes equal to the row count", typical.X, typical.Y, len(typical.Y)),
        ("on one row, as `per_class` passes for a rare class", typical.X[:1], typical.Y[:1], 1),
    ]
    for scenario, X, Y, node_count in cases:
        with check_calls(clusterer, scenario) as checker:
            _fit_centers(checker, X, Y, node_count)
    if clusterer.sparse:
        check_sparse_input(clusterer, lambda checker, X, Y: _fit_centers(checker, X, Y, 3))


def _fit_centers(checker: CallChecker, X: Matrix, Y: Array, node_count: int) -> Array:
    """Return the centers from `fit`, after checking them and any deviations."""
    fitted = checker.run("fit", X, Y, node_count, make_rng())
    checker.require("centers" in fitted, f"`fit` returned the keys {list(fitted)}; expected `centers`.")
    centers: Array = check_array(checker.component, "`centers`", fitted["centers"], None, X.shape[1])
    if "deviations" in fitted:
        deviations = check_array(checker.component, "`deviations`", fitted["deviations"], *centers.shape)
        checker.require((deviations > 0).all(), "some `deviations` are not positive. Add a positive floor.")
    return centers
