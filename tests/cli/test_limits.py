"""The error for each resource limit, in a process limited to 2 GB of memory and 60 s of CPU time."""

import io
import json
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

from helpers.studies import make_blobs, write_study

RLIMITED_SCRIPT = """
import io, json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from rbfkit.cli import main
results = []
for line in sys.argv[1:]:
    sys.argv[1:], sys.stdout, sys.stderr = line.split(), io.StringIO(), io.StringIO()
    try:
        main()
    except SystemExit as error:
        results.append([error.code, sys.stderr.getvalue()])
    finally:
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
print(json.dumps(results))
"""


def write_zero_filled_archive(name, member, size, method=zipfile.ZIP_DEFLATED, declared_size=None):
    """Write a ZIP file with one member of `size` zero bytes; `declared_size` overrides its recorded size."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        archive.writestr(member, bytes(size))
    archive_bytes = bytearray(buffer.getvalue())
    if declared_size:
        size_offset = (
            archive_bytes.rindex(b"PK\1\2") + 24
        )  # uncompressed size in the central directory header
        struct.pack_into("<I", archive_bytes, size_offset, declared_size)
    Path(name).write_bytes(archive_bytes)


def test_study_runs_under_rlimits_and_oversized_inputs_name_their_limit(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread reserves address space
    aliases = "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(12))
    file_contents = {
        "nested_aliases.yaml": f"k0: &k0 [x]\n{aliases}",
        "repeated_alias.yaml": f"data: {{drop: [&long {'x' * 9000}, {'*long, ' * 200}]}}",
        "loop.yaml": "network: &self {choose: [*self]}",
        "deep.yaml": "network: " + "[" * 600,
        "long.yaml": "#" * 300_000,
        "folds.yaml": "data: {path: tall.csv, target: y}\nvalidation: {repeats: 10000}",
        "nodes.yaml": "data: {path: tall.csv, target: y}\nnetwork: {hidden_nodes: 30000, clusterer: random}",
        "network.yaml": "{}",
        "indicators.yaml": "max_categories: 30000",
        "wide.svm": "1 1:1\n0 2000000000:1",
    }
    for name, text in file_contents.items():
        Path(name).write_text(text)
    make_blobs(30_000, features=3).to_csv("tall.csv", index=False)
    make_blobs(30_000, features=3).assign(code=range(30_000)).to_csv("codes.csv", index=False)
    write_zero_filled_archive("oversized.rbf", "header.json", 2**24)
    write_zero_filled_archive("false_size.rbf", "header.json", 2**24, declared_size=100)
    write_zero_filled_archive("bzip.rbf", "header.json", 2**20, zipfile.ZIP_BZIP2, declared_size=100)
    expected = {
        "check nested_aliases.yaml": "limit of 50,000 values",
        "check repeated_alias.yaml": "limit of 1,000,000 characters",
        "check loop.yaml": "40 levels",
        "check deep.yaml": "limit of 40 levels",
        "check long.yaml": "limit of 256 KiB",
        "check folds.yaml": "limit of 100,000,000 rows × folds",
        "optimize nodes.yaml --jobs 1": "hidden nodes is over the limit",
        "fit network.yaml wide.svm --jobs 1": "limit of 200,000 columns",
        "fit indicators.yaml codes.csv --target y --keep code --categorical code --jobs 1": (
            "The one-hot table would have 30,000 × 30,003 cells, over the limit of 500,000,000"
        ),
        "predict oversized.rbf tall.csv": "limit of 20 times its size",
        "predict false_size.rbf tall.csv": "limit of its declared 100 bytes",
        "predict bzip.rbf tall.csv": "stored or deflated",
    }
    valid_command = f"optimize {write_study(baselines=['tree'])} --jobs 1"
    process = subprocess.run(
        [sys.executable, "-c", RLIMITED_SCRIPT, valid_command, *expected], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    (exit_code, stderr), *rejections = json.loads(process.stdout)
    assert exit_code == 0, stderr
    for (exit_code, stderr), expected_message in zip(rejections, expected.values(), strict=True):
        assert exit_code == 2
        assert expected_message in stderr
