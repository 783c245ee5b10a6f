"""Reading OpenML datasets from an in-process mock of the REST API."""

import gzip
import hashlib
import io
import json
from datetime import datetime
from http.client import IncompleteRead
from pathlib import Path
from urllib.error import HTTPError

import numpy as np
import pytest
from helpers.studies import run_command, run_expecting_error

import rbfkit
from rbfkit.data.readers import openml
from rbfkit.dataset.load import load_dataset
from rbfkit.dataset.spec import DataSpec

ATTRIBUTES = {"x": "numeric", "region": "{NA,EU}", "y": "{no,yes}"}
ROWS = "0.5,NA,no\n0,EU,yes\n2.5,?,no\n"


class Response(io.BytesIO):
    def __init__(self, content, encoding="gzip"):
        super().__init__(content)
        self.headers = {"Content-Encoding": encoding}


class InterruptedResponse(Response):
    def read(self, *_):
        raise IncompleteRead(b"")


@pytest.fixture
def serve_dataset(monkeypatch, tmp_path):
    """A function that mocks dataset 1 and returns the list of requested URLs.

    Its `respond` argument builds the response from the compressed ARFF file.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "cache"))
    monkeypatch.setattr(openml, "RETRY_DELAY_SECONDS", 0)
    Path("study.yaml").write_text("data: {openml: 1}")

    def install_mock(attributes=ATTRIBUTES, rows=ROWS, respond=Response, flags=None, **description):
        header = "".join(
            f"@attribute {name} {attribute_type}\n" for name, attribute_type in attributes.items()
        )
        arff = f"@relation r\n{header}@data\n{rows}".encode()
        defaults = {
            "status": "active",
            "url": "https://example.invalid/data.arff",
            "md5_checksum": hashlib.md5(arff).hexdigest(),
            "default_target_attribute": "y",
        }
        features = [
            {"index": str(index), "is_ignore": "false", "is_row_identifier": "false"}
            | (flags or {}).get(name, {})
            for index, name in enumerate(attributes)
        ]
        documents = {
            f"{openml.API_URL}/data/1": {"data_set_description": defaults | description},
            f"{openml.API_URL}/data/features/1": {"data_features": {"feature": features}},
        }
        requested_urls = []

        def open_mock_url(request, timeout):
            requested_urls.append(request.full_url)
            if request.full_url == defaults["url"]:
                return respond(gzip.compress(arff))
            if request.full_url not in documents:
                raise HTTPError(request.full_url, 412, "Precondition Failed", {}, io.BytesIO())
            return Response(json.dumps(documents[request.full_url]).encode(), "identity")

        monkeypatch.setattr(openml, "urlopen", open_mock_url)
        return requested_urls

    return install_mock


@pytest.mark.parametrize(
    ("attribute_type", "values", "expected"),
    [
        ("{1.1,1.10}", ["1.1", "1.10"], ["1.1", "1.10"]),
        ("{007,7}", ["007", "7"], ["007", "7"]),
        ("{'>5% up','>5% down'}", ["'>5% up'", "'>5% down'"], [">5% up", ">5% down"]),
        ("string", ["'Lima, Peru'", "Oslo"], ["Lima, Peru", "Oslo"]),
        ("date 'dd MM yyyy'", ["'02 03 2020'", "?"], [datetime(2020, 3, 2), None]),
    ],
)
def test_values_are_parsed_as_arff(serve_dataset, attribute_type, values, expected):
    serve_dataset({"x": "numeric", "y": attribute_type}, "".join(f"1,{value}\n" for value in values))
    assert openml.read_openml(1).get_column("y").to_pylist() == expected


@pytest.mark.parametrize("rows", ["{0 0.5}\n{1 EU,2 yes}\n{0 2.5,1 ?}\n", ROWS], ids=["sparse", "dense"])
def test_nominal_values_are_decoded(serve_dataset, rows):
    serve_dataset(rows=rows)
    data = load_dataset(DataSpec(openml=1))
    assert data.task.classes == ("no", "yes") and data.Y[:, 1].tolist() == [False, True, False]
    assert data.features.columns[1].categories == ("EU", "NA")
    np.testing.assert_array_equal(data.features.values, [[0.5, 1], [0, 0], [2.5, np.nan]])


def test_sparse_labels_are_decoded(serve_dataset):
    attributes = {"x": "numeric", "word": "{0,1}", "p": "{FALSE,TRUE}", "q": "{0,1}"}
    serve_dataset(attributes, "{0 0.5,2 TRUE}\n{1 1,3 1}\n{0 1.5}\n", default_target_attribute="p,q")
    data = load_dataset(DataSpec(openml=1))
    assert data.Y.tolist() == [[True, False], [False, True], [False, False]]
    assert data.features.values.toarray().tolist() == [[0.5, 0], [0, 1], [1.5, 0]]


@pytest.mark.parametrize("flag", ["is_ignore", "is_row_identifier"])
def test_flagged_column_is_dropped(serve_dataset, flag):
    serve_dataset(flags={"region": {flag: "true"}})
    assert list(openml.read_openml(1).columns) == ["x", "y"]


def test_deactivated_dataset_emits_warning(serve_dataset):
    rows = "".join(f"{index * 0.37 % 5},EU,{('no', 'yes')[index % 2]}\n" for index in range(60))
    serve_dataset(rows=rows, status="deactivated", error="labels are shuffled")
    output = " ".join(run_command("check", "study.yaml").output.split())
    assert "is inactive (status: deactivated)" in output and "labels are shuffled" in output
    study = {"data": {"openml": 1}, "network": {"hidden_nodes": 3}, "baselines": []}
    with pytest.warns(rbfkit.RbfkitWarning) as caught:
        rbfkit.optimize(study, jobs=1)
    assert any("is inactive" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    "respond",
    [
        InterruptedResponse,
        lambda content: Response(content[:-20]),
        lambda content: Response(gzip.decompress(content)[:-9], "identity"),
    ],
    ids=["connection", "gzip", "checksum"],
)
def test_truncated_download_is_an_error(serve_dataset, respond):
    serve_dataset(respond=respond)
    assert "cut short" in run_expecting_error("check", "study.yaml")


def test_interrupted_download_is_retried(serve_dataset):
    response_types = iter([InterruptedResponse, Response])
    serve_dataset(respond=lambda content: next(response_types)(content))
    assert len(openml.read_openml(1)) == 3


def test_unknown_id_is_an_error_without_retries(serve_dataset):
    requested_urls = serve_dataset()
    with pytest.raises(rbfkit.RbfkitError, match=r"data set 2: HTTP Error 412.*Check the id"):
        openml.read_openml(2)
    assert len(requested_urls) == 1


def test_only_a_corrupt_cache_file_is_downloaded_again(serve_dataset):
    requested_urls = serve_dataset()
    openml.read_openml(1)
    requested_urls.clear()
    next(Path("cache").rglob("data.arff")).write_text("@relation")
    assert len(openml.read_openml(1)) == 3
    assert requested_urls == ["https://example.invalid/data.arff"]
