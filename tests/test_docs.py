"""The manual's examples run, its studies are valid, and its links lead somewhere.

A page's blocks run in order in an empty folder. One marked `title="name"` is saved there under that name.
"""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pytest

from rbfkit.api.inputs import StudyRequest, prepare_study
from rbfkit.study.spec import StudySpec

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r'^ *```(\w*)(?: title="(.+?)")? *\n(.*?)^ *```$', re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]*))?\)")


class Block(NamedTuple):
    language: str
    title: str | None
    text: str
    line: int


def read_blocks(page, *languages):
    text = page.read_text("utf-8")
    return [
        Block(match[1], match[2], textwrap.dedent(match[3]), text.count("\n", 0, match.start(3)) + 1)
        for match in FENCE.finditer(text)
        if not languages or match[1] in languages
    ]


def read_prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def save_files(page, directory):
    for block in read_blocks(page):
        if block.title:
            (directory / block.title).write_text(block.text, "utf-8")


def run_process(command, directory):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "MPLBACKEND": "agg"}
    process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def run_python(page, directory):
    """As one script, in which each block stands on its own line of the page, so tracebacks point there."""
    script = ""
    for block in read_blocks(page, "python"):
        script += "\n" * (block.line - 1 - script.count("\n")) + block.text
    (directory / "page.py").write_text(script, "utf-8")
    run_process([sys.executable, "page.py"], directory)


TUTORIAL = ROOT / "docs" / "tutorial.md"
WITH_PYTHON = [page for page in PAGES if read_blocks(page, "python") and page != TUTORIAL]
STUDIES = [
    pytest.param(page, block, id=f"{page.name}:{block.line}")
    for page in PAGES
    for block in read_blocks(page, "yaml")
    if re.match(r"(\s*#.*\n)*data:", block.text)
]


@pytest.mark.parametrize("page", WITH_PYTHON, ids=lambda page: page.name)
def test_python_blocks_run(page, tmp_path):
    save_files(page, tmp_path)
    run_python(page, tmp_path)


@pytest.mark.parametrize(("page", "block"), STUDIES)
def test_studies_are_valid(page, block, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for other in [*PAGES, page]:  # a study may name a plugin that another page shows
        save_files(other, tmp_path)
    study = StudySpec.from_yaml(block.text)
    if getattr(
        study.data, "builtin", None
    ):  # with the data at hand, its columns, folds and `compare` are checked too
        prepare_study(None, StudyRequest(study))


def test_the_tutorial_runs_from_a_table_to_a_verdict(tmp_path):
    save_files(TUTORIAL, tmp_path)
    run_python(TUTORIAL, tmp_path)
    output = run_process(
        ["sh", "-ec", "".join(block.text for block in read_blocks(TUTORIAL, "sh"))], tmp_path
    )
    assert "row,predicted,p_A,p_B,p_C\n0,A," in output
    assert "Verdict" in output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for path, anchor in LINK.findall(re.sub(r"`[^`\n]*`", "", read_prose(page))):
        target = page.parent / unquote(path) if path else page
        assert target.exists(), path
        if anchor and target.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", read_prose(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading).replace(" ", "-") for heading in headings]
