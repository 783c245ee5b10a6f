"""Run the SCC paper's schemes, with every reducer, on generated data the shape of its two largest sets.

It prints the peak memory of this process (on Linux or macOS). The scores say nothing about the real data.
"""

import argparse
import resource
import sys
from typing import Any

import numpy as np
import tables

import rbfkit

SHAPES = {"drivface": (606, 6400, 3), "mediamill": (43_907, 120, 101)}  # rows, features, classes or labels
SUPERVISED = ("mutual_information", "pearson", "information_gain", "lda")


def generate_data(
    rows: int, features: int, outputs: int, multilabel: bool
) -> tuple[rbfkit.Array, rbfkit.Array]:
    """Features and targets that are noisy linear views of twelve hidden factors."""
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((rows, 12))
    X = factors @ rng.standard_normal((12, features)) + 2 * rng.standard_normal((rows, features))
    scores = factors @ rng.standard_normal((12, outputs)) + rng.standard_normal((rows, outputs))
    if not multilabel:
        return X, scores.argmax(axis=1)
    label_frequencies = 0.84 / np.arange(
        1, outputs + 1
    )  # few labels are common; a row has 4.4, as in mediamill
    return X, (scores.argsort(axis=0).argsort(axis=0) < label_frequencies * rows).astype(np.int8)


def make_study(multilabel: bool) -> rbfkit.StudySpec:
    reducers: dict[str, Any] = {"none": []}
    reducers |= {name: [name] for name in (*SUPERVISED, "pca", "relevance", "learned_metric")}
    reducers |= {f"{name}+lda": [name, "lda"] for name in SUPERVISED[:2]}
    if multilabel:
        reducers |= {f"{n}, powerset": [{"name": n, "multilabel": "label_powerset"}] for n in SUPERVISED}
    network = {"clusterer": "scc", "hidden_nodes": 128, "spread": "cluster", "ridge": 0}
    return rbfkit.StudySpec(network=network, compare={"reducers": reducers})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    shape = parser.parse_args().shape
    multilabel = shape == "mediamill"
    summary = rbfkit.compare(
        make_study(multilabel), *generate_data(*SHAPES[shape], multilabel), jobs=1
    ).summary
    rows = [
        {"reducer": configuration.name, summary.metric: f"{configuration.score.mean:.4f}"}
        | (
            {"features": f"{configuration.features:.0f}", "nodes": f"{configuration.hidden_nodes:.0f}"}
            if configuration.labels
            else {}
        )
        for configuration in [*summary.cells, *summary.baseline_cells]
    ]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{tables.format_markdown(rows)}\n\nGenerated data of {shape}'s shape. Peak memory: "
        f"{peak / 1e9:.2f} GB."
    )


if __name__ == "__main__":
    main()
