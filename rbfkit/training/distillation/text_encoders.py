"""The student's text encoders: scores on a bounded vocabulary, and numbers, under the five-row rule.

The scores are one ridge regression of the teacher's outputs on the terms of all text columns, adjusted for
the other features. It reads only the teacher's outputs, and so suits any encoder that the teacher has.
"""

from dataclasses import replace
from itertools import compress

import numpy as np
import scipy

from rbfkit.data.disclosure import has_support, microaggregate
from rbfkit.data.features import MAX_MAGNITUDE, Features, TextColumn
from rbfkit.data.term_counts import TermCounts
from rbfkit.dataset.dataset import Dataset
from rbfkit.numerics.arrays import Array, Matrix, make_strided_slice
from rbfkit.preprocessing.encoders.base import MAX_ENCODING_TARGETS
from rbfkit.preprocessing.encoders.text import TextEncoder
from rbfkit.preprocessing.pipeline import TableEncoder
from rbfkit.preprocessing.text.numbers import NumberExtractor
from rbfkit.training.distillation.candidate_terms import CandidateTerms
from rbfkit.training.partition import get_support_groups, has_subset_support

MAX_TERMS = 2000  # of all text columns together
SHORTLIST_TERMS = 3 * MAX_TERMS  # of each column, after the first fit
MAX_REAL_ROWS = 6000
PENALTY, ITERATION_COUNT = 1.0, 20
COVARIATE_STD = 0.1  # about that of a frequent term


def clear_text_columns(features: Features) -> Features:
    """Return `features` with every string missing. An encoder fitted to these rows stores no term."""
    if not len(columns := features.find_columns("text")):
        return features
    values = features.values.copy()
    values[:, columns] = np.nan
    return features.with_values(values)


def refit_text_encoders(
    encoder: TableEncoder, train: Dataset, spliced: Dataset, columns: Array
) -> TableEncoder:
    """Return `encoder`, which was fitted without strings, with new encoders of the text ones of `columns`.

    `train` and `spliced` share their dictionaries, and their targets are the teacher's outputs.
    """
    if not len(columns := np.intersect1d(columns, train.features.find_columns("text"))):
        return encoder
    real = make_strided_slice(len(train), MAX_REAL_ROWS)
    group_codes = get_support_groups(train)[real]
    rows = train.features.with_values(np.vstack([train.features.values[real], spliced.features.values]))
    encoders, candidates = {}, []
    for index in columns.tolist():
        column, codes = rows.columns[index], rows.get_codes(index)
        assert isinstance(column, TextColumn)
        candidates.append(CandidateTerms.from_codes(column.term_counts, codes, group_codes))
        real_codes = codes[: len(group_codes)]
        no_terms = candidates[-1].select(np.zeros(len(candidates[-1].group_bits), bool))
        encoders[index] = TextEncoder(
            index,
            no_terms.vocabulary,
            coefficients=np.zeros((0, 0)),
            intercepts=np.zeros(0),
            component_terms=np.zeros(0, np.int64),
            components=np.zeros((0, 0), np.float32),
            numbers=_fit_numbers(column.term_counts, real_codes, group_codes),
            has_missing_flag=has_subset_support(real_codes < 0, group_codes),
        )
    covariates = _standardize_covariates(_replace_text_encoders(encoder, encoders)(rows))
    targets = _compute_principal_components(np.vstack([train.Y[real], spliced.Y]))
    weights = np.r_[train.row_weights[real], spliced.row_weights]
    for index, (terms, coefficients, vectors) in zip(
        columns.tolist(), _select_terms(candidates, covariates, targets, weights), strict=True
    ):
        intercepts = -(vectors[: len(group_codes)] @ coefficients).mean(axis=0, dtype=float)
        encoders[index] = replace(
            encoders[index], vocabulary=terms.vocabulary, coefficients=coefficients, intercepts=intercepts
        )
    return _replace_text_encoders(encoder, encoders)


def _replace_text_encoders(encoder: TableEncoder, by_column: dict[int, TextEncoder]) -> TableEncoder:
    blocks = (by_column.get(e.column, e) if isinstance(e, TextEncoder) else e for e in encoder.encoders)
    return replace(encoder, encoders=tuple(blocks))


def _standardize_covariates(X: Array) -> Matrix:
    """Scale the varying columns of `X`. Only those without zeros are centered, so indicators stay sparse."""
    X = X[:, np.ptp(X, axis=0) > 0]
    X = (X - X.mean(axis=0) * X.all(axis=0)) / X.std(axis=0)
    return scipy.sparse.csr_array(COVARIATE_STD * X, dtype=np.float32)


def _compute_principal_components(outputs: Array) -> Array:
    """Return (rows, at most `MAX_ENCODING_TARGETS`), with unit variance in the first."""
    U, singular_values, _ = np.linalg.svd(outputs - outputs.mean(axis=0), full_matrices=False)
    rank = np.count_nonzero(singular_values > 1e-6 * singular_values[0])
    components = (U * singular_values)[:, : np.clip(rank, 1, MAX_ENCODING_TARGETS)]
    return np.asarray(components / (components[:, 0].std() or 1), np.float32)


def _select_terms(
    candidates: list[CandidateTerms], covariates: Matrix, targets: Array, weights: Array
) -> list[tuple[CandidateTerms, Array, Matrix]]:
    """Return each column's terms, coefficients and vectors, after recursive feature elimination.

    A term's importance is the mean square of its contribution to the scores (Guyon et al., 2002).
    """
    from sklearn.linear_model import Ridge

    def fit_ridge(columns: list[CandidateTerms]) -> list[tuple[CandidateTerms, Array, Matrix]]:
        vectors = [terms.compute_vectors() for terms in columns]
        ones = scipy.sparse.csr_array(np.ones((len(targets), 1), np.float32))  # `Ridge` needs a feature
        X = scipy.sparse.hstack([*vectors, covariates, ones], format="csr")
        ridge = Ridge(PENALTY, solver="lsqr", max_iter=ITERATION_COUNT)
        coefficients = np.atleast_2d(ridge.fit(X, targets, weights / weights.mean()).coef_).T
        blocks = np.split(coefficients, np.cumsum([block.shape[1] for block in vectors]))[:-1]
        return list(zip(columns, map(np.ascontiguousarray, blocks), vectors, strict=True))

    def compute_importances(columns: list[CandidateTerms]) -> list[Array]:
        return [np.square(c).sum(axis=1) * X.power(2).sum(axis=0) for _, c, X in fit_ridge(columns)]

    shortlists = [
        terms.select(terms.mask_separated_terms(np.argsort(-values, kind="stable")[:SHORTLIST_TERMS]))
        for terms, values in zip(candidates, compute_importances(candidates), strict=True)
    ]
    importances = compute_importances(shortlists)
    threshold = np.sort(np.concatenate([np.zeros(MAX_TERMS + 1), *importances]))[-MAX_TERMS - 1]
    pairs = zip(shortlists, importances, strict=True)
    return fit_ridge([terms.select(values > threshold) for terms, values in pairs])


def _fit_numbers(counts: TermCounts, codes: Array, group_codes: Array) -> NumberExtractor:
    """Return an extractor of the units with support, whose statistics are of microaggregated numbers."""
    codes, group_codes = codes[codes >= 0], group_codes[codes >= 0]

    def extract_numbers(units: tuple[str, ...]) -> Array:
        bounds = np.outer([-MAX_MAGNITUDE, MAX_MAGNITUDE], np.ones(len(units)))
        return NumberExtractor(units, np.full(len(units), np.nan), bounds).transform(counts, codes)

    units = NumberExtractor.fit(counts, *np.unique_counts(codes)).units
    is_supported = [
        has_support(mask.sum(), group_codes[mask]) for mask in ~np.isnan(extract_numbers(units).T)
    ]
    if not (units := tuple(compress(units, is_supported))):
        return NumberExtractor((), np.zeros(0), np.zeros((2, 0)))
    masked = microaggregate(extract_numbers(units), group_codes)
    low, high = np.nanmin(masked, axis=0), np.nanmax(masked, axis=0)
    return NumberExtractor(units, np.nanmean(masked, axis=0), np.array([2 * low - high, 2 * high - low]))
