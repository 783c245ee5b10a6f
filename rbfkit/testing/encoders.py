"""Contract checks for a column encoder."""

import numpy as np

from rbfkit.components.contracts import Arrays, ColumnEncoder
from rbfkit.numerics.arrays import Array
from rbfkit.preprocessing.encoders.plugin_calls import NamedFeatures, compute_embeddings, compute_features
from rbfkit.registry.checked_calls import call_component
from rbfkit.testing.call_checks import CallChecker, check_calls, is_close, is_identical
from rbfkit.testing.sample_columns import SampleColumn, get_sample_columns
from rbfkit.testing.sample_datasets import make_rng

TOLERANCE = 1e-4  # a pretrained model's float32 results depend slightly on the batch


def check_encoder(encoder: ColumnEncoder) -> None:
    typical, *others = samples = get_sample_columns(encoder.reads)
    inputs = []
    for sample in samples:
        with check_calls(encoder, sample.scenario) as checker:
            inputs.append(_read_inputs(checker, encoder, sample.values))
            _check_fits(checker, encoder, inputs[-1], sample)
    with check_calls(encoder, typical.scenario) as checker:
        fitted, features = _check_fits(checker, encoder, inputs[0], typical)
        _check_shared(checker, encoder, typical.values)
    for sample, X in zip(others, inputs[1:], strict=True):
        with check_calls(encoder, f"fitted on typical data, and applied {sample.scenario}") as checker:
            _run_transform(checker, encoder, X, fitted, features.names)
    with check_calls(encoder, typical.scenario) as checker:
        _check_fits(checker, encoder, inputs[1], others[0])
        checker.require(
            is_close(_run_transform(checker, encoder, inputs[0], fitted).values, features.values),
            "`transform` changed after a fit on other rows. Return all its state from `fit` and "
            "`fit_targets`: only the returned arrays are saved.",
        )


def _read_inputs(checker: CallChecker, encoder: ColumnEncoder, values: Array) -> Array:
    """Return the `X` of `values`, after checking `embed`."""
    if encoder.reads == "numbers":
        return values
    strings, indices = np.unique(values, return_inverse=True)
    checker.run("embed", strings)
    if (embeddings := compute_embeddings(encoder, strings)) is not strings:
        checker.require(
            is_close(compute_embeddings(encoder, strings[-1:]), embeddings[-1:], TOLERANCE),
            "the result of `embed` for a string depends on other strings, which include held-out rows. "
            "Use only that string, and return what is learned from all rows from `fit`.",
        )
    return np.asarray(embeddings[indices])


def _check_fits(
    checker: CallChecker, encoder: ColumnEncoder, X: Array, sample: SampleColumn
) -> tuple[Arrays, NamedFeatures]:
    """Return the state and the features from all rows, after checking fits on parts, as in cross-fitting."""
    unsupervised, weights = checker.run("fit", X, make_rng()), np.linspace(0.5, 1.5, len(X))

    def fit_targets(rows: slice) -> Arrays:
        Y = sample.Y[rows] - np.average(sample.Y[rows], axis=0, weights=weights[rows])
        return {**unsupervised, **checker.run("fit_targets", X[rows], Y, weights[rows], unsupervised)}

    fitted = fit_targets(slice(None))
    features = _run_transform(checker, encoder, X, fitted)
    for rows in (slice(-1, None), slice(None, None, -2)):
        checker.require(
            is_close(
                _run_transform(checker, encoder, X[rows], fitted).values, features.values[rows], TOLERANCE
            ),
            "the result of `transform` for a row depends on other rows. Use only that row, and return what "
            "is learned from all rows from `fit`.",
        )
        _run_transform(checker, encoder, X, fit_targets(rows), features.names)
    return fitted, features


def _run_transform(
    checker: CallChecker,
    encoder: ColumnEncoder,
    X: Array,
    fitted: Arrays,
    names: tuple[str, ...] | None = None,
) -> NamedFeatures:
    checker.run("transform", X, fitted)
    return compute_features(encoder, X, fitted, names)


def _check_shared(checker: CallChecker, encoder: ColumnEncoder, values: Array) -> None:
    shared = call_component(encoder, encoder.shared)
    checker.require(
        type(shared) is type(encoder), "`shared` must return an encoder: use `self.replace(...)`."
    )
    if shared != encoder and encoder.reads == "strings":
        strings = np.unique(values)
        checker.require(
            is_identical(compute_embeddings(shared, strings), compute_embeddings(encoder, strings)),
            f"`shared()` returned {shared!r}, whose `embed` gives different vectors. Make `shared` reset "
            "only the settings that `embed` does not read.",
        )
