"""Spec objects: round trips, equality, `replace` and validation errors."""

import copy
import pickle
import subprocess
import sys

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import rbfkit
from rbfkit import (
    LDA,
    AverageSpec,
    Choose,
    KHarmonicMeans,
    Member,
    NetworkSpec,
    Range,
    RbfkitError,
    SearchSpec,
    StudySpec,
)

numbers, counts = st.floats(1e-9, 1e9), st.integers(1, 10**6)
names = st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1) | st.sampled_from(
    ["no", "007", "null", "1e3", "~", "?a", "a: b", "a\u00a0b", "2024-01-31"]
)
clusterers = st.sampled_from(["scc", "kmeans"]) | st.builds(
    KHarmonicMeans, p=st.floats(2, 4), per_class=st.booleans()
)
reducers = st.lists(st.just("pearson") | st.builds(LDA, n_features=st.none() | counts), max_size=2)
network_fields = {
    "clusterer": clusterers,
    "reducers": reducers,
    "width": numbers,
    "ridge": st.just("auto") | numbers,
}
networks = st.fixed_dictionaries({}, optional=network_fields).map(lambda fields: NetworkSpec(**fields))
members = st.builds(Member, weight=numbers, network=networks)
averages = st.builds(AverageSpec, members=st.lists(members, min_size=1, max_size=3))
ranges = st.builds(
    lambda bounds, log: Range(*sorted(bounds), log=log), st.tuples(numbers, numbers), st.booleans()
)
spaces = st.fixed_dictionaries(
    {},
    optional={
        "width": ranges | st.just("tune"),
        "clusterer": st.builds(Choose, clusterers, st.just(KHarmonicMeans.tuned(p=Range(2, 3.5)))),
        "reducers": st.builds(Choose, reducers, reducers),
    },
)
studies = st.builds(
    StudySpec,
    data=st.fixed_dictionaries(
        {"path": names, "target": names | st.lists(names, min_size=1), "drop": st.lists(names)}
    ),
    network=st.none() | networks | spaces | st.builds(Choose, spaces, networks),
    search=st.builds(SearchSpec, trials=st.integers(1, 99), start=st.none() | st.lists(networks, max_size=2)),
    compare=st.none() | st.fixed_dictionaries({"clusterer": st.lists(clusterers)}),
    seed=counts,
)


@pytest.mark.parametrize("specs", [networks, averages, studies], ids=["network", "average", "study"])
@settings(max_examples=20, deadline=None, database=None, derandomize=True, phases=[Phase.generate])
@given(data=st.data())
def test_round_trips_preserve_equality_hash_and_yaml(specs, data):
    spec = data.draw(specs)
    spec_class = type(spec)
    for restored in (
        spec_class.from_yaml(spec.to_yaml()),
        spec_class.model_validate_json(spec.model_dump_json()),
        spec_class(**spec.to_dict()),
        pickle.loads(pickle.dumps(spec)),
        copy.deepcopy(spec),
        spec.replace(),
    ):
        assert restored == spec
        assert hash(restored) == hash(spec)
        assert restored.to_yaml() == spec.to_yaml()


def test_equality_and_hash_are_independent_of_input_form():
    typed = NetworkSpec(clusterer=KHarmonicMeans(p=3), reducers=[LDA()], width=1)
    named = NetworkSpec(clusterer={"name": "k_harmonic_means", "p": 3.0}, reducers="lda")
    assert len({typed, named, named.replace(clusterer__p=2.5)}) == 2
    assert NetworkSpec(basis="gaussian") != NetworkSpec(basis="laplacian")
    assert len({Choose(1, Range(2, 3)), Choose(1, Range(2, 3)), Choose(1)}) == 2


def test_repr_omits_default_values():
    spec = NetworkSpec(clusterer=KHarmonicMeans(p=2.25), scale="standard")
    assert repr(spec) == str(spec) == "NetworkSpec(clusterer=KHarmonicMeans(p=2.25))"
    assert repr(Choose("auto", Range(1, 2, log=True))) == "Choose('auto', Range(low=1, high=2, log=True))"


def test_replace_keeps_only_explicit_settings():
    spec = NetworkSpec(width=2).replace(clusterer="k_harmonic_means", clusterer__p=2.25)
    assert StudySpec(network=spec).network == {
        "clusterer": {"name": "k_harmonic_means", "p": 2.25},
        "width": 2,
    }


def test_replace_sets_nested_fields_without_mutating_original():
    study = StudySpec(network={"width": Range(1, 2)})
    modified = study.replace(network__width__high=3, network__basis="laplacian", validation__outer=3)
    assert modified.network == {"width": {"low": 1, "high": 3}, "basis": "laplacian"}
    assert modified.validation.outer == 3
    assert study == StudySpec(network={"width": {"low": 1, "high": 2}})


@pytest.mark.parametrize(
    ("make_invalid_spec", "message"),
    [
        (lambda: NetworkSpec(widht=2), "widht: there is no such setting. Did you mean 'width'"),
        (lambda: NetworkSpec(width=-1), "width: should be greater"),
        (lambda: NetworkSpec(clusterer="kmean"), "clusterer: .*Did you mean 'kmeans'"),
        (lambda: NetworkSpec(clusterer=LDA()), "clusterer: expected one clusterer"),
        (lambda: NetworkSpec(width=Range(1, 2)), "width: expected one value.*RBFClassifierCV"),
        (lambda: NetworkSpec(width="tune"), "width: expected one value"),
        (lambda: KHarmonicMeans(p=Choose(2, 3)), "p: expected one value.*tuned"),
        (lambda: NetworkSpec().replace(clusterer__q=1), "clusterer.q: there is no such setting"),
        (lambda: NetworkSpec().model_copy(update={"width": 0}), "width: should be greater"),
        (lambda: Range(3, 2), "low: .*Swap them"),
        (lambda: StudySpec(network={"width": {"low": 1}}), "network.width.high: this setting is required"),
        (lambda: StudySpec(network={"width": {"low": 1, "hi": 2}}), "network.width.hi: .*'high'"),
        (lambda: StudySpec(network={"clusterer": KHarmonicMeans.tuned(q=1)}), "network.clusterer.q: "),
        (lambda: StudySpec(search={"trails": 3}), "search.trails: .*'trials'"),
        (lambda: NetworkSpec.from_yaml("scale: none\nwidth: wide"), "YAML text, line 2: width"),
    ],
)
def test_validation_error_is_one_line_starting_with_field_path(make_invalid_spec, message):
    with pytest.raises(RbfkitError, match=f"^{message}[^\n]*$"):
        make_invalid_spec()


def test_every_public_name_imports():
    assert {"optimize", "RBFClassifier", "testing"} <= set(rbfkit.__all__) <= set(dir(rbfkit))
    for name in rbfkit.__all__:
        assert getattr(rbfkit, name) is not None


def test_importing_loads_no_numerical_library():
    code = "import sys, rbfkit; rbfkit.__version__; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
