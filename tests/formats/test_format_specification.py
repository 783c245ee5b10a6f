"""A NumPy-only implementation of the prediction steps in docs/formats.md, compared with `rbfkit predict`."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.studies import make_blobs, make_multilabel_table, run_command

from rbfkit.yaml_io import format_yaml

MISSING_CODE = -2
UNSEEN_CODE = -1
BASES = {
    "gaussian": lambda r2: np.exp(-r2),
    "laplacian": lambda r2: np.exp(-np.sqrt(r2)),
    "matern32": lambda r2: (1 + np.sqrt(3 * r2)) * np.exp(-np.sqrt(3 * r2)),
    "multiquadric": lambda r2: np.sqrt(1 + r2),
    "inverse_multiquadric": lambda r2: 1 / np.sqrt(1 + r2),
    "thin_plate": lambda r2: r2 * np.log(np.where(r2 > 0, r2, 1)) / 2,
}


def resolve_arrays(part, arrays):
    """Return the header element `part` with each array reference replaced by its array."""
    if isinstance(part, list):
        return [resolve_arrays(item, arrays) for item in part]
    if not isinstance(part, dict):
        return part
    if "array" in part:
        return arrays[part["array"]]
    return {key: resolve_arrays(value, arrays) for key, value in part.get("arrays", part).items()}


def parse_value(text, column):
    if column["categories"] is None:
        return float(text or "nan")
    if text == "":
        return MISSING_CODE
    return column["categories"].index(text) if text in column["categories"] else UNSEEN_CODE


def encode_row(values, encoder):
    numeric = encoder["numeric"]
    numbers = np.full(len(values), np.nan)
    clipped = np.clip(values[numeric["columns"]], *numeric["bounds"])
    numbers[numeric["columns"]] = np.where(np.isnan(clipped), numeric["fill_values"], clipped)
    x = list(numbers[numeric["columns"]])
    for part in encoder["encoders"]:
        x.extend(ENCODERS[part["type"]](values, numbers, part))
    indicators = [
        indicator
        for part in encoder["indicator_encoders"]
        for indicator in zip(part["columns"], ENCODERS[part["type"]](values, numbers, part), strict=True)
    ]
    return np.array(x + [value for _, value in sorted(indicators, key=lambda pair: pair[0])], float)


# Arguments: v, the parsed values; n, the clipped and imputed numbers; e, the stored encoder.
ENCODERS = {
    "difference": lambda v, n, e: [0 if np.isnan(v[[a, b]]).any() else n[a] - n[b] for a, b in e["pairs"]],
    "cycle": lambda v, n, e: [wave(2 * np.pi * n[e["column"]] / e["period"]) for wave in (np.sin, np.cos)],
    "category_table": lambda v, n, e: e["table"][2 + int(v[e["column"]])],
    "one_hot": lambda v, n, e: v[e["columns"]] == e["codes"],
    "missing_flag": lambda v, n, e: np.isnan(v[e["columns"]]),
}
# Arguments: x, the feature vector; s, the stored step.
STEPS = {
    "scale": lambda x, s: (x - s["offset"]) * s["factor"],
    "interpolate": lambda x, s: np.r_[
        [np.interp(x[j], *k) for j, k in enumerate(s["knots"])], x[len(s["knots"]) :]
    ],
    "ramps": lambda x, s: np.r_[
        x, ((x[s["features"]] - s["ends"][0]) / np.ptp(s["ends"], axis=0)).clip(0, 1)
    ],
    "gather": lambda x, s: x[s["indices"]],
    "project": lambda x, s: x @ s["directions"],
    "logarithm": lambda x, s: np.array(
        [
            np.log(max(v / f, 1)) + np.clip(v / f, 0, 1) if f else v
            for v, f in zip(x, s["floors"], strict=True)
        ]
    ),
    "extrapolate": lambda x, s: extrapolate_features(x, s),
}


def extrapolate_features(x, step):
    distances = x - x.clip(*step["ends"])
    is_inlier = np.abs(distances) <= 30 * np.ptp(step["ends"], axis=0)
    distances = distances.clip(-step["max_distances"], step["max_distances"]) * is_inlier
    for inner in step["steps"]:
        x = STEPS[inner["type"]](x, inner)
        if inner["type"] == "ramps":
            distances = np.r_[distances, distances[inner["features"]]]
        elif inner["type"] == "gather":
            distances = distances[inner["indices"]]
    return x + distances * np.where(distances < 0, *step["slopes"])


def evaluate_term(x, term):
    if term["type"] == "linear":
        low, high = term["range"]
        is_inlier = np.abs(x - (low + high) / 2) <= 30 * (high - low)
        return np.where(is_inlier, x, x.clip(low, high)) * term["scales"]
    nodes = term["nodes"]
    offsets = (x - nodes["centers"]) / nodes["spreads"]
    r2 = (offsets**2).sum(axis=1) if nodes["distance"] == "euclidean" else np.abs(offsets).sum(axis=1) ** 2
    return BASES[term["basis"]["settings"]["name"]](r2)


def compute_network_outputs(values, network):
    x = encode_row(values, network["encoder"])
    for step in network["steps"]:
        x = STEPS[step["type"]](x, step)
    design_row = np.concatenate([evaluate_term(x, term) for term in network["terms"]])
    return design_row @ network["weights"] + network["bias"]


def predict_row(arrays, row):
    """Return the probabilities (empty for regression) and the predictions for one CSV row."""
    model = resolve_arrays(json.loads(arrays["header.json"])["model"], arrays)
    values = np.array([parse_value(row[column["name"]], column) for column in model["columns"]])
    outputs = model["shares"] @ [compute_network_outputs(values, network) for network in model["networks"]]
    fitted = model["output"]["fitted"]
    if model["output"]["type"] == "link":
        means = outputs
        if model["output"]["link"] == "log":
            exponents = np.minimum(outputs, fitted["max_exponent"])
            means = fitted["factor"] * np.exp(exponents) * (1 + outputs - exponents)
        bounds = model["output"]["bounds"] or [(None, None)] * len(means)
        return [], [
            np.clip(mean, *pair) for mean, pair in zip(means + fitted.get("offset", 0), bounds, strict=True)
        ]
    name = model["output"]["activation"]["settings"]["name"]
    if name == "sigmoid":
        competitor_outputs = np.array([np.delete(outputs, label).max() for label in range(len(outputs))])
        logits = fitted["slope"] * (outputs + fitted["rivalry"] * competitor_outputs) + fitted["intercept"]
    else:
        logits = fitted["sharpness"] * outputs
    if name in ("compet", "softmax"):
        probabilities = np.exp(logits - logits.max()) / np.exp(logits - logits.max()).sum()
        return probabilities, [
            model["task"]["classes"][np.argmax(probabilities * fitted.get("class_weights", 1))]
        ]
    probabilities = 1 / (1 + np.exp(-logits))
    return probabilities, list(probabilities >= fitted["thresholds"] if name == "sigmoid" else outputs >= 0)


MEMBERS = [
    {"weight": 2, "network": {"hidden_nodes": 5, "ensemble_size": 2, "ensemble_features": 0.7}},
    {"network": {"scale": "none", "basis": "multiquadric", "reducers": [{"name": "pca", "n_features": 3}]}},
]


@pytest.mark.parametrize(
    ("targets", "network"),
    [
        ("y", {"reducers": ["pearson", "lda"], "spread": "cluster", "width": 3}),
        ("y", {"scale": "quantile", "distance": "manhattan", "basis": "laplacian", "spread": "nearest"}),
        ("y", {"reducers": ["relevance"], "activation": {"name": "softmax", "maximize": "f1_macro"}}),
        ("y", {"reducers": ["mutual_information"], "refine": 20}),
        ("y", {"members": MEMBERS}),
        ("pqr", {"scale": "minmax", "reducers": ["information_gain"], "basis": "thin_plate"}),
        ("pqr", {"reducers": ["learned_metric"], "basis": "inverse_multiquadric", "activation": "sigmoid"}),
        ("v", {"link": "log", "max_categories": 2}),
        ("y", {"learn": 5, "expand": True, "layers": 2, "basis": "matern32", "likelihood": "probit"}),
        ("v", {"learn": 5, "expand": True, "max_categories": 2, "many_levels": "codes"}),
        ("v", {"link": "identity", "refine": 20}),
    ],
)
def test_reference_implementation_matches_predict(targets, network):
    frame = make_multilabel_table() if targets == "pqr" else make_blobs(gap=1.5)
    frame = frame.assign(colour=["red", "", "blue", "red"] * 15)
    frame["v"] = np.exp(frame["x2"]).round(3)
    frame.loc[3, "x1"] = np.nan
    frame.to_csv("train.csv", index=False)
    frame.assign(x0=frame["x0"] * 1.3, colour=["teal", "red", "", "blue"] * 15).to_csv("new.csv", index=False)
    Path("network.yaml").write_text(format_yaml(network))
    run_command("fit", "network.yaml", "train.csv", *(f"--target={name}" for name in targets))
    expected = pd.read_csv(io.StringIO(run_command("predict", "model.rbf", "new.csv").stdout))
    with np.load("model.rbf") as archive, open("new.csv") as rows:
        arrays = dict(archive)
        probabilities, decisions = zip(
            *(predict_row(arrays, row) for row in csv.DictReader(rows)), strict=True
        )
    assert np.allclose(probabilities, expected.filter(regex="^p_"), atol=1e-6)
    for actual_row, expected_row in zip(
        decisions, expected.filter(like="predicted").values.tolist(), strict=True
    ):
        assert actual_row == (pytest.approx(expected_row) if targets == "v" else expected_row)
