"""Report pages rendered in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from helpers.reports import UNSAFE_NAMES

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
CHROMIUM_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
if hasattr(os, "geteuid") and os.geteuid() == 0:
    CHROMIUM_FLAGS.append("--no-sandbox")
# Pages load in iframes, which can be narrower than Chromium's minimum window width.
MEASUREMENT_SCRIPT = """<script>onload = () => {
  document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, root = page.documentElement;
    return {name: frame.name, ran: page.title == "ran", overflow: root.scrollWidth - root.clientWidth,
            images: [...page.images].map(image => image.naturalWidth)};
  }));
}</script>"""

pytestmark = pytest.mark.filterwarnings("ignore::rbfkit.errors.RbfkitWarning")


@pytest.fixture(scope="module")
def pages(unsafe_names_study, unsafe_names_comparison, many_labels_study):
    return {
        "optimize": unsafe_names_study[1],
        "compare": unsafe_names_comparison[1],
        "labels": many_labels_study[1],
    }


@pytest.fixture(scope="module")
def frame_measurements(pages, tmp_path_factory):
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("chromium is not on PATH")
    assert CHROMIUM, "CI needs chromium on PATH"
    # Remove the Content-Security-Policy, so that only escaping prevents script execution.
    sources = {name: re.sub("<meta http-equiv.*?>", "", page.source) for name, page in pages.items()}
    sources["control"] = f"<div style='width: 2000px'>{UNSAFE_NAMES[0]}.</div>"
    frames = [
        f'<iframe name="{name}" width="{width}" srcdoc="{html.escape(source)}"></iframe>'
        for name, source in sources.items()
        for width in (340, 760)
    ]
    directory = tmp_path_factory.mktemp("browser")
    (directory / "frames.html").write_text(
        f'<meta charset="utf-8">{MEASUREMENT_SCRIPT}{"".join(frames)}', encoding="utf-8"
    )
    profile_flag = f"--user-data-dir={directory / 'profile'}"
    url = (directory / "frames.html").as_uri()
    process = subprocess.run(
        [CHROMIUM, *CHROMIUM_FLAGS, profile_flag, "--dump-dom", url], capture_output=True, timeout=180
    )
    return json.loads(re.search(rb"<body>(.*)</body>", process.stdout, re.DOTALL)[1])


def test_names_do_not_execute_as_scripts(frame_measurements):
    assert {frame["name"] for frame in frame_measurements if frame["ran"]} == {"control"}


def test_pages_do_not_overflow_narrow_viewport(frame_measurements):
    assert {frame["name"] for frame in frame_measurements if frame["overflow"] > 0} == {"control"}


def test_all_plots_render(frame_measurements):
    assert all(min(frame["images"]) > 0 for frame in frame_measurements if frame["name"] != "control")


def test_pages_reference_no_external_resource(pages):
    for page in pages.values():
        links = [
            value
            for _, attributes in page.tags
            for name, value in attributes.items()
            if name in ("src", "href")
        ]
        links += [link for image in page.images for link in re.findall(r'href="([^"]*)"', image)]
        assert links
        assert all(link.startswith(("data:", "#")) for link in links)
        assert not re.search(r"url\(|@import", page.source)
