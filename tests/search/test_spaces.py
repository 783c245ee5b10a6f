"""Search spaces and the `search` block, checked through the resulting trials."""

import itertools

import pytest
from helpers.studies import FIXED_NETWORK, SEARCHED_NETWORK, build_plan, make_blobs, make_study

import rbfkit
from rbfkit.errors import RbfkitError
from rbfkit.search import optimizer
from rbfkit.search.space import collect_leaves


def run_search(network, **settings):
    """Return the study result and the trials of its final search."""
    blocks = make_study(network=network, search=settings, validation={"outer": 2, "inner": 2})
    result = rbfkit.optimize(blocks, make_blobs(), jobs=1)
    return result, result.trials[result.trials["fold"] == "final"]


def test_sampled_values_are_within_ranges():
    network = {"hidden_nodes": {"low": 3, "high": 20, "log": True}, "ridge": {"low": 0.01, "high": 0.5}}
    _, trials = run_search(network, trials=14)
    assert len(trials) == 14
    assert trials["params_hidden_nodes"].between(3, 20).all()
    assert trials["params_ridge"].between(0.01, 0.5).all()
    assert trials["params_ridge"].nunique() == 14


def test_tune_uses_declared_range_and_counts_are_capped_by_data():
    reducer = {"name": "pca", "n_features": "tune"}
    network = {"width": "tune", "hidden_nodes": {"low": 2, "high": 10**6}, "reducers": [reducer]}
    leaves = collect_leaves(build_plan(make_blobs(), network=network).configurations[0].search_config.space)
    assert {name: (leaf.low, leaf.high) for name, leaf in leaves.items()} == {
        "width": (0.1, 10),
        "hidden_nodes": (2, 60),
        "reducers.0.n_features": (1, 4),
    }


def test_small_space_is_searched_exhaustively_and_best_trial_is_selected():
    network = {"hidden_nodes": {"choose": [1, 6]}, "basis": {"choose": ["gaussian", "laplacian"]}}
    result, trials = run_search(network, trials=40, prune=False)
    assert sorted(zip(trials["hidden_nodes"], trials["params_basis"], strict=True)) == sorted(
        itertools.product([1, 6], ["gaussian", "laplacian"])
    )
    assert result.summary.final.inner_score == trials["score"].max()
    assert result.summary.final.hidden_nodes == 6


def test_choice_of_blocks_samples_settings_jointly():
    blocks = [{"hidden_nodes": 3, "reducers": ["lda"]}, {"hidden_nodes": 7}]
    _, trials = run_search({"choose": blocks})
    assert trials[["hidden_nodes", "features"]].values.tolist() == [[3, 2], [7, 4]]


def test_start_points_are_evaluated_first():
    _, trials = run_search(
        SEARCHED_NETWORK, trials=3, start=[{"hidden_nodes": 5, "width": 0.25}, {"width": 7}]
    )
    assert trials["params_width"].tolist()[:2] == [0.25, 7]
    assert trials["params_hidden_nodes"].iloc[0] == 5
    with pytest.raises(RbfkitError, match=r"search\.start\.0.*outside the space"):
        run_search(SEARCHED_NETWORK, start=[{"width": 99}])


@pytest.mark.parametrize(
    "network",
    [
        None,
        {"hidden_nodes": 30},
        {"hidden_nodes": {"low": 1, "high": 40}, "ensemble_size": {"low": 1, "high": 3}},
        {"clusterer": {"name": "scc", "rho": 0.9, "v0": 0.1}, "width": "tune"},
    ],
)
def test_max_hidden_nodes_limits_total_model_size(network):
    result, trials = run_search(network, trials=4, max_hidden_nodes=5, average=3)
    assert max(selection.hidden_nodes for selection in [*result.summary.folds, result.summary.final]) <= 5
    assert (trials["hidden_nodes"] <= 5).all()


def test_large_max_hidden_nodes_does_not_change_default_node_count():
    unlimited, limited = (
        run_search({"width": "tune"}, trials=2, **settings)[0] for settings in ({}, {"max_hidden_nodes": 50})
    )
    assert limited.summary.final.hidden_nodes == unlimited.summary.final.hidden_nodes
    assert limited.predictions.equals(unlimited.predictions)


def test_max_hidden_nodes_exempts_only_ols_candidates():
    def get_node_upper_bounds(configuration):
        return [
            leaf.high
            for name, leaf in collect_leaves(configuration.search_config.space).items()
            if name.endswith("_nodes")
        ]

    node_range = {"hidden_nodes": {"low": 5, "high": 40}}
    search = {"max_hidden_nodes": 10}
    mixed = {"choose": [node_range, node_range | {"ols_nodes": "tune"}]}
    assert get_node_upper_bounds(
        build_plan(make_blobs(), network=mixed, search=search).configurations[0]
    ) == [10, 40, 10]
    plan = build_plan(
        make_blobs(), "compare", network=node_range, search=search, compare={"ols_nodes": [None, 4]}
    )
    assert [get_node_upper_bounds(configuration) for configuration in plan.configurations] == [[10], [40]]


def test_no_trial_starts_after_timeout(monkeypatch):
    clock = itertools.count()
    fake_time = type("Time", (), {"monotonic": lambda: next(clock), "perf_counter": lambda: 0})
    monkeypatch.setattr(optimizer, "time", fake_time)
    assert len(run_search(SEARCHED_NETWORK, trials=50, timeout=3.5)[1]) == 4


def test_fixed_network_runs_no_trials():
    result, trials = run_search(FIXED_NETWORK)
    assert trials.empty
    assert result.summary.final.inner_score is None


def test_conflicting_settings_fail_only_their_trial():
    result, trials = run_search(
        FIXED_NETWORK | {"penalty": "norm", "spread": {"choose": ["cluster", "global"]}}
    )
    assert trials["state"].tolist() == ["failed", "complete"]
    assert "3 of 6 trials failed" in result.summary.warnings[0]
