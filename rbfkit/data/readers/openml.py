"""OpenML data sets, downloaded through its REST API, cached, and parsed as ARFF.

scikit-learn's `fetch_openml` is not used: it parses ARFF as CSV, which merges the classes 1.1 and 1.10 and
truncates a quoted value at a percent sign.
"""

import gzip
import hashlib
import json
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from http import HTTPStatus
from http.client import HTTPException
from operator import getitem
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from sklearn.datasets import get_data_home

from rbfkit.data import limits
from rbfkit.data.findings import Finding, check_encoding
from rbfkit.data.readers.arff_file import parse_arff
from rbfkit.data.table import Table
from rbfkit.decoding import transcode_to_utf8
from rbfkit.errors import RbfkitError
from rbfkit.files import write_atomically

API_URL = "https://www.openml.org/api/v1/json"
TIMEOUT_SECONDS = 120  # of each socket operation
MAX_ATTEMPTS = 3
RETRY_DELAY_SECONDS = 1.0
CORRUPT_CONTENT_ERRORS = (ValueError, KeyError, EOFError, HTTPException, zlib.error, gzip.BadGzipFile)


def read_openml(data_id: int) -> Table:
    source = f"OpenML data set {data_id}"
    cache_directory = Path(get_data_home(), "rbfkit", "openml", str(data_id))

    def fetch_json(endpoint: str, file_name: str, *keys: str) -> Any:
        url, path = f"{API_URL}/{endpoint}/{data_id}", cache_directory / file_name
        return _fetch_cached(url, path, lambda content: reduce(getitem, keys, json.loads(content)), source)

    description = fetch_json("data", "description.json", "data_set_description")
    features = fetch_json("data/features", "features.json", "data_features", "feature")
    verify_checksum = partial(_verify_checksum, expected=description["md5_checksum"])
    content = _fetch_cached(description["url"], cache_directory / "data.arff", verify_checksum, source)
    utf8, code_page = transcode_to_utf8(content, source)
    encoding_findings = check_encoding(utf8, source, code_page, expected_columns=(), is_declared=False)
    table, _ = parse_arff(utf8.decode(), source)

    excluded = {int(f["index"]) for f in features if "true" in (f["is_ignore"], f["is_row_identifier"])}
    columns = {name: table.columns[name] for index, name in enumerate(table.columns) if index not in excluded}
    target_names = {name.strip() for name in (description.get("default_target_attribute") or "").split(",")}
    targets = tuple(name for name in columns if name in target_names)
    return replace(
        table,
        columns=columns,
        declared_categorical=table.declared_categorical.intersection(columns),
        target=targets[0] if len(targets) == 1 else targets or None,
        findings=encoding_findings + _build_status_findings(description, source),
    )


def _build_status_findings(description: dict[str, Any], source: str) -> tuple[Finding, ...]:
    messages = [
        f"{source} has a recorded {key}: {str(description[key]).rstrip('.')}."
        for key in ("error", "warning")
        if description.get(key)
    ]
    if (status := description["status"]) != "active":
        messages.insert(0, f"{source} is inactive (status: {status}). Look for a newer version on OpenML.")
    return tuple(Finding("source", message, level="warning") for message in messages)


def _verify_checksum(content: bytes, expected: str) -> bytes:
    if hashlib.md5(content, usedforsecurity=False).hexdigest() != expected:
        raise ValueError("the MD5 checksum does not match")
    return content


def _fetch_cached[Result](
    url: str, cache_path: Path, parse: Callable[[bytes], Result], source: str
) -> Result:
    """Return `parse` of the content of `url`. Only content that `parse` accepts is cached."""
    with suppress(FileNotFoundError, *CORRUPT_CONTENT_ERRORS):
        return parse(cache_path.read_bytes())
    for attempt in range(MAX_ATTEMPTS):
        time.sleep(attempt * RETRY_DELAY_SECONDS)
        try:
            content = _download_content(url, source)
            result = parse(content)
        except RbfkitError:
            raise
        except (ConnectionResetError, *CORRUPT_CONTENT_ERRORS):
            message = "the download was cut short or damaged. Try again"
        except OSError as error:
            message = f"{error}. Check the id and the network"
            if isinstance(error, HTTPError):
                error.close()
                if error.code == HTTPStatus.PRECONDITION_FAILED:  # OpenML's response to an unknown id
                    break
        else:
            write_atomically(cache_path, content)
            return result
    raise RbfkitError(f"Cannot fetch {source}: {message}, or download it and give `path`.")


def _download_content(url: str, source: str) -> bytes:
    with urlopen(Request(url, headers={"Accept-Encoding": "gzip"}), timeout=TIMEOUT_SECONDS) as response:
        is_compressed = response.headers.get("Content-Encoding") == "gzip"
        stream = gzip.GzipFile(fileobj=response) if is_compressed else response
        return limits.read_stream(stream, source, "bytes")
