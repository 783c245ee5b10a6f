"""Contract checks for an output activation."""

import numpy as np

from rbfkit.components.contracts import Activation, Arrays
from rbfkit.components.labels import is_single_label
from rbfkit.numerics.arrays import Array
from rbfkit.registry.checked_calls import check_array
from rbfkit.testing.call_checks import CallChecker, check_calls, is_close
from rbfkit.testing.sample_datasets import get_sample_datasets, make_rng


def check_activation(activation: Activation) -> None:
    rng = make_rng()
    for sample in get_sample_datasets()[:4]:  # the others differ only in `X`, which is not used here
        if not is_single_label(sample.Y) and activation.task == "single-label":
            continue
        Y, targets = sample.Y, 2.0 * sample.Y - 1
        noisy, weights = targets + rng.normal(size=Y.shape), rng.uniform(0.5, 2, len(Y))
        for kind, outputs in {"noisy": noisy, "perfect": targets, "all equal": 0 * targets}.items():
            with check_calls(activation, f"{sample.scenario}, where the outputs are {kind}") as checker:
                fitted = checker.run("fit", outputs, Y, weights)
                p, decisions = _run_activation(checker, activation, outputs, fitted)
                checker.check_rowwise("probabilities", outputs, p, fitted)
                checker.check_rowwise("decide", outputs, decisions, fitted)
                checker.run("fit", 1 - 3 * noisy, Y, weights)
                new_p, new_decisions = _run_activation(checker, activation, outputs, fitted)
                checker.require(
                    is_close(new_p, p) and is_close(new_decisions, decisions),
                    "its results changed after a `fit` on other rows. Return all its state from `fit`: only "
                    "the returned arrays are saved.",
                )
            with check_calls(activation, "for outputs near ±1e6, as an outlier can have") as checker:
                _run_activation(checker, activation, 1e6 * noisy, fitted)


def _run_activation(
    checker: CallChecker, activation: Activation, outputs: Array, fitted: Arrays
) -> tuple[Array, Array]:
    """Return the probabilities and the decisions, after checking their shapes and values."""
    shape = outputs.shape
    p = check_array(activation, "probabilities", checker.run("probabilities", outputs, fitted), *shape)
    decisions = check_array(activation, "decisions", checker.run("decide", outputs, fitted), *shape)
    checker.require(
        ((p > 0) & (p < 1)).all(),
        "a probability is not strictly between 0 and 1, which makes the log loss infinite. Clip the logits.",
    )
    checker.require(decisions.dtype == bool, f"`decide` returned {decisions.dtype}. Return booleans.")
    if activation.task == "single-label":
        is_normalized = np.allclose(p.sum(axis=1), 1)
        checker.require(is_normalized, "the probabilities do not sum to 1. Normalize each row.")
        checker.require(
            (decisions.sum(axis=1) == 1).all(),
            "`decide` must choose exactly one class for each row. Break ties, as `argmax` does.",
        )
    return p, decisions
