"""Small tables and studies, and a parser for their HTML reports."""

import base64
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd

import rbfkit

UNSAFE_NAMES = [
    "<script>document.title='ran'</script>",
    '"><img src=x onerror="document.title=\'ran\'">',
    "$x_{ [bold] $",
    "漢字\x1b[31m",
    "W" * 150,
]
NODES = {"low": 2, "high": 16, "log": True}
FAMILIES = {
    "choose": [
        {"hidden_nodes": NODES, "width": "tune"},
        {"hidden_nodes": NODES, "basis": "laplacian", "distance": "manhattan"},
        {"hidden_nodes": NODES, "reducers": [{"name": "pearson", "n_features": {"low": 1, "high": 3}}]},
    ]
}


def make_signal_table(classes=("a", "b", "c"), rows=120, noise=0.5, seed=0):
    """Return a table in which only the column `signal` depends on the class."""
    rng = np.random.default_rng(seed)
    codes = np.arange(rows) % len(classes)
    columns = {name: rng.normal(size=rows) for name in ("noise", "signal", "static")}
    columns["signal"] = 100 + codes + noise * columns["signal"]
    return pd.DataFrame(columns | {"class": np.array(list(classes))[codes]})


def run_report_study(directory, frame, command=rbfkit.optimize, data=(), **blocks):
    """Run a study on `frame` in `directory`, and return its result and its parsed report."""
    directory.mkdir(exist_ok=True)
    frame.to_csv(directory / "table.csv", index=False)
    study = {"network": {"hidden_nodes": 6}, "validation": {"outer": 3}, "baselines": []} | blocks
    study["search"] = {"small_nodes": 0} | study.get("search", {})
    study["data"] = {"path": directory / "table.csv", "target": "class", **dict(data)}
    return command(study, out=directory / "out", jobs=1), Page(directory / "out" / "report.html")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.path = path
        self.source = path.read_text(encoding="utf-8")
        self.tags = []
        self.rows = []
        self._text_fragments = []
        self._in_cell = False
        self.feed(self.source)
        self.text = " ".join(" ".join(self._text_fragments).split())
        self.methods = self.text.rpartition(" Methods ")[2]
        sources = [attributes["src"] for tag, attributes in self.tags if tag == "img"]
        self.images = [base64.b64decode(source.partition(",")[2]).decode() for source in sources]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self._text_fragments.append(data)
        if self._in_cell:
            self.rows[-1][-1] = re.sub(r"\s+", " ", self.rows[-1][-1] + data).strip()

    def lines(self, first_cell):
        """Return the remaining cells of each table row that starts with `first_cell`."""
        return [row[1:] for row in self.rows if row[0] == first_cell]
