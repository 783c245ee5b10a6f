"""The schema accepts and rejects the same studies as rbfkit itself."""

import json
from pathlib import Path

import pytest
from helpers.plugin_sources import CAUCHY, make_basis_source
from jsonschema import Draft7Validator

import rbfkit
from rbfkit.api.inputs import StudyRequest, prepare_study
from rbfkit.registry.registry import load_installed_registry
from rbfkit.scaffolding.schema import build_study_schema
from rbfkit.yaml_io import parse_yaml, read_yaml

VALID_STUDIES = [
    "network:",
    "network: {hidden_nodes: {low: 3, high: 64, log: true}, width: tune, ridge: auto, scale: tune}",
    "network: {ridge: {choose: [auto, 1e-3, {low: 0, high: 1}, {choose: [tune]}]}, activation: null}",
    "network: {reducers: {choose: [[], [lda], [{name: pearson, n_features: {low: 2, high: 3}}, lda]]}}",
    "network: {reducers: lda, basis: tune}",
    "network: {reducers: [{choose: [lda, pca]}]}",
    "network: {clusterer: {choose: [scc, {name: k_harmonic_means, p: 2.8, per_class: tune}]}}",
    "network: {reducers: [{name: {choose: [lda, pca]}, n_features: tune}]}",
    "network: {choose: [{basis: laplacian}, {clusterer: random, activation: softmax}]}",
    "{network: {width: tune}, search: {trials: 3, metric: f1_macro, start: [{width: 1}]}}",
    "{network: {width: tune}, search: {start: {width: 1}}, validation: {outer: 3, repeats: 2}}",
    "{network: {}, compare: {clusterer: [kmeans, scc], hidden_nodes: [4, {low: 5, high: 9}]}}",
    "{network: {}, compare: {network: {small: {hidden_nodes: 2}, tuned: {width: tune}}}}",
    "{network: {clusterer: k_harmonic_means}, compare: {clusterer.p: [2, 3]}}",
    "{baselines: svc, plugins: [], seed: 3, search: null}",
]
INVALID_STUDIES = [
    "netwrok: {}",
    "network: {hiden_nodes: 3}",
    "network: {hidden_nodes: 0}",
    "network: {hidden_nodes: [2, 3]}",
    "network: {hidden_nodes: {low: 2}}",
    "network: {hidden_nodes: {low: 1.5, high: 4}}",
    "network: {ridge: {low: 0, high: 1, log: true}}",
    "network: {scale: {low: 1, high: 2}}",
    "network: {seed: tune}",
    "network: {clusterer: kmean}",
    "network: {clusterer: gaussian}",
    "network: {clusterer: null}",
    "network: {clusterer: {p: 3}}",
    "network: {clusterer: {name: kmeans, p: 3}}",
    "network: {clusterer: {name: k_harmonic_means, p: {low: 1, high: 3}}}",
    "network: {basis: {choose: []}}",
    "network: {choose: [{}], width: 1}",
    "network: {reducers: [[lda]]}",
    "search: {trials: tune}",
    "search: {metric: acuracy}",
    "validation: {outer: 1}",
    "compare: {clusterer: kmeans}",
    "compare: {clusterer: [kmeans, nope]}",
    "compare: {nodes: [1, 2]}",
    "baselines: [xgboost]",
]


@pytest.fixture(scope="module")
def validator():
    return Draft7Validator(json.loads(json.dumps(build_study_schema(load_installed_registry()))))


def parse_study(text):
    return {"data": {"builtin": "iris"}} | parse_yaml(text, "test").data


def test_schema_is_valid_and_has_descriptions_defaults_and_ranges(validator):
    Draft7Validator.check_schema(validator.schema)
    definitions = validator.schema["definitions"]
    assert "spread" in definitions["network.width"]["description"]
    assert definitions["network.width"]["default"] == 1
    assert {"const": "tune", "description": "Search 0.1..10."} in definitions["network.width"]["anyOf"]
    summary = rbfkit.LDA.__doc__.splitlines()[0]
    assert {"const": "lda", "description": summary} in definitions["reducer"]["anyOf"]


@pytest.mark.parametrize("text", VALID_STUDIES)
def test_valid_study_is_accepted_by_rbfkit_and_schema(validator, text):
    prepare_study(None, StudyRequest(parse_study(text)))
    validator.validate(parse_study(text))


@pytest.mark.parametrize("text", INVALID_STUDIES)
def test_invalid_study_is_rejected_by_rbfkit_and_schema(validator, text):
    with pytest.raises(rbfkit.RbfkitError):
        prepare_study(None, StudyRequest(parse_study(text)))
    assert not validator.is_valid(parse_study(text))


@pytest.mark.parametrize("data", ["a.csv", {"path": "a.csv", "target": 5, "drop": "id", "keep": [1, "b"]}])
def test_data_block_shorthands_are_accepted(validator, data):
    rbfkit.StudySpec(data=data)
    validator.validate({"data": data})


def test_bundled_studies_and_default_search_are_valid(validator):
    files = list((Path(__file__).parents[2] / "studies").rglob("*.yaml"))
    assert files
    for file in files:
        validator.validate(read_yaml(file).data)
    validator.validate(prepare_study("optimize", StudyRequest(parse_study("seed: 0"))).plan.study)


def test_schema_includes_installed_and_local_plugins(command, install):
    install("extra", make_basis_source("packaged"))
    Path("my_basis.py").write_text(CAUCHY)
    validator = Draft7Validator(json.loads(command("schema", "--plugin", "my_basis.py").stdout))
    for name in ("packaged", "cauchy"):
        validator.validate(parse_study(f"network: {{basis: {{name: {name}, power: tune}}}}"))
        assert not validator.is_valid(parse_study(f"network: {{basis: {{name: {name}, powr: 2}}}}"))
