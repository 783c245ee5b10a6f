"""Pruning and ensemble selection, on synthetic losses."""

import numpy as np
import pytest

from rbfkit.search.ensemble_selection import Candidate, EnsembleStacker, interleave_families
from rbfkit.search.pruning import FamilyPruner, TrialPruner
from rbfkit.tasks.multiclass import Multiclass
from rbfkit.tasks.regression import Regression


def make_pruner(*first_losses, top_k=2):
    """Return a pruner with one completed 100-node trial per loss in `first_losses` (fold 1 of 2)."""
    pruner = TrialPruner(top_k)
    for loss in first_losses:
        pruner.should_prune([loss], 100)
        pruner.record_completed([loss, loss + 0.01])
    return pruner


@pytest.mark.parametrize(
    ("earlier_losses", "loss", "node_count", "expected"),
    [
        ((0.1, 0.2), 0.3, 100, True),
        ((0.1, 0.2), 0.15, 100, False),  # within the best top_k
        ((0.1, 0.2), 0.3, 49, False),  # fewer than half as many nodes
        ((0.1, 0.1), 0.1, 100, False),  # a tie
        ((), 0.9, 100, False),
    ],
)
def test_trial_is_pruned_unless_top_ranked_tied_or_much_smaller(earlier_losses, loss, node_count, expected):
    assert make_pruner(*earlier_losses).should_prune([loss], node_count) == expected


def test_pruned_trial_loss_estimate_preserves_gap_to_best_trial():
    assert make_pruner(0.2, 0.1).estimate_final_loss([0.4]) == pytest.approx(0.41)


def test_family_with_much_higher_loss_is_dropped_after_initial_trials():
    pruner = FamilyPruner(3, fold_size=10_000)
    for family, loss in [("a", 0.1), ("b", 0.2), ("c", 0.3), ("c", 0.105)]:
        pruner.record_loss(family, loss)
    assert [pruner.should_drop(family, 3) for family in "abcd"] == [False, True, False, False]
    assert not pruner.should_drop("b", 2)
    assert not FamilyPruner(3, 9, pruner.best_losses).should_drop("b", 3)  # not significant with 9 rows
    assert not FamilyPruner(None, 10_000, pruner.best_losses).should_drop("b", 3)


def test_families_are_interleaved_and_near_ties_prefer_fewer_nodes():
    trials = [("a", 1.0, 90), ("a", 1.001, 10), ("a", 1.1, 5), ("b", 2.0, 1)]
    pool = interleave_families(
        [Candidate(None, loss, 0, node_count, family) for family, loss, node_count in trials], 0.005
    )
    assert [candidate.node_count for candidate in pool] == [10, 1, 90, 5]


def fit_stacking_weights(noise_scales, row_count, sizes=None, max_size=None):
    rng = np.random.default_rng(0)
    targets = rng.normal(size=(row_count, 1))
    outputs = np.array(
        [targets + noise_scale * rng.normal(size=(row_count, 1)) for noise_scale in noise_scales]
    )
    stacker = EnsembleStacker(Regression(("y",)), outputs, targets, np.ones(row_count))
    return stacker.fit_weights(
        np.ones(len(noise_scales)), np.array(sizes or [1] * len(noise_scales)), max_size
    )


def test_stacking_weights_follow_precision_and_shrink_to_uniform_on_few_rows():
    np.testing.assert_allclose(fit_stacking_weights([1, 2], 20_000), [0.8, 0.2], atol=0.02)
    assert 0.5 < fit_stacking_weights([1, 2], 4)[0] < 0.75


def test_low_weight_and_over_budget_members_are_dropped():
    assert (fit_stacking_weights([1, 1, 10], 5000) > 0).tolist() == [True, True, False]
    assert (fit_stacking_weights([1, 1.2, 1.5], 5000, [5, 5, 5], 10) > 0).tolist() == [True, True, False]


def test_stacking_weights_compensate_for_output_scale():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(5000, 1))
    targets = np.where(rng.logistic(size=(5000, 1)) < logits, 1.0, -1.0) * [-1, 1]
    outputs = np.array([scale * (logits + rng.normal(size=(5000, 1))) * [-1, 1] for scale in (0.05, 0.5)])
    stacker = EnsembleStacker(Multiclass(("y",), (0, 1)), outputs, targets, np.ones(5000))
    first, second = stacker.fit_weights(np.ones(2), np.ones(2), None)
    assert first / second == pytest.approx(10, rel=0.25)
