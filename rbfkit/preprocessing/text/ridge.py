"""Cross-fitted ridge regression on sparse term vectors.

The dual system (S K S + λ I) α = S y is solved by the Lanczos process, whose Krylov space is the same for
every λ (Frommer and Maass, 1999). S is the root of the weights of a fold's training rows, and 0 for the
others. So one pass over the terms in each iteration serves all folds and all penalties.
"""

from dataclasses import dataclass

import numpy as np

from rbfkit.dataset.dataset import Dataset
from rbfkit.numerics.arrays import Array, Matrix

FOLD_COUNT, ITERATION_COUNT = 10, 16
MIN_Z_SCORE = 1.5
PENALTIES = 2.0 ** np.arange(-3, 9)


@dataclass(frozen=True)
class TermMatrix:
    """The term vectors of rows, with each distinct string stored once."""

    vectors: Matrix  # (strings, terms)
    selector: Matrix  # (rows, strings): a 1 for each row's string, unless it is missing

    def matmul(self, coefficients: Array) -> Array:
        return np.asarray(self.selector @ (self.vectors @ coefficients))

    def rmatmul(self, row_values: Array) -> Array:
        return np.asarray(self.vectors.T @ (self.selector.T @ row_values))


@dataclass(frozen=True)
class RidgeFit:
    coefficients: Array  # (terms, targets)
    intercepts: Array  # (targets,)
    out_of_fold: Array  # (rows, targets)


def cross_fit_ridge(matrix: TermMatrix, targets: Array, train: Dataset) -> RidgeFit:
    """Fit the standardized `targets` of `train`, (rows, targets), on all rows and without each fold."""
    folds, is_training = assign_folds(train)
    weights = is_training * (train.row_weights / train.row_weights.mean())[:, None]
    fractions = weights / np.maximum(weights.sum(axis=0), 1e-300)
    fits = []
    for y in targets.T.astype(float):
        coefficients = _solve_systems(matrix, (y[:, None] - y @ fractions) / (y.std() or 1), weights, folds)
        predictions = matrix.matmul(coefficients)
        # Centering each system on its own rows keeps a fold's mean target out of that fold's feature.
        intercepts = -np.einsum("ij,ij->j", predictions, fractions)
        out_of_fold = (predictions + intercepts)[np.arange(len(y)), folds]
        factor = float(_is_significant(out_of_fold, y, weights[:, -1]))
        fits.append((factor * coefficients[:, -1], factor * intercepts[-1], factor * out_of_fold))
    return RidgeFit(*(np.stack(arrays, axis=-1) for arrays in zip(*fits, strict=True)))


def _is_significant(predictions: Array, y: Array, weights: Array) -> bool:
    """Return whether `predictions` covary with `y`. If not, scaling would amplify them to a noise feature."""
    products = weights * predictions * (y - np.average(y, weights=weights))
    return bool(products.sum() > MIN_Z_SCORE * np.linalg.norm(products))


def assign_folds(train: Dataset) -> tuple[Array, Array]:
    """Return each row's fold, and (rows, folds + 1): whether a row trains a fold's system, or the final one.

    Groups and duplicates stay in one fold. Rows in time order are predicted from earlier folds alone.
    """
    systems = np.arange(FOLD_COUNT + 1)
    groups = np.arange(len(train)) if train.split_groups is None else train.split_groups
    if train.time_ranks is None:
        folds = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % FOLD_COUNT
        return folds, folds[:, None] != systems
    folds = np.searchsorted(np.sort(train.time_ranks), train.time_ranks) * FOLD_COUNT // len(train)
    last_folds = np.zeros(groups.max() + 1, np.int64)
    np.maximum.at(last_folds, groups, folds)
    return folds, last_folds[groups, None] < systems


def _solve_systems(matrix: TermMatrix, targets: Array, weights: Array, folds: Array) -> Array:
    """Return the coefficients, (terms, systems), under the penalty that predicts the folds best.

    `targets` and `weights` are (rows, systems), with centered targets. `folds` has the index of the system
    that holds out each row. The last system holds out none, and its weights score the predictions.
    """
    roots, rows = np.sqrt(weights).astype(np.float32), np.arange(len(folds))
    basis = np.zeros((ITERATION_COUNT, *targets.shape), np.float32)
    held_out = np.zeros((ITERATION_COUNT, len(folds)))  # K S times each basis vector, at the held-out rows
    T = np.zeros((targets.shape[1], ITERATION_COUNT, ITERATION_COUNT))
    vectors = roots * targets.astype(np.float32)
    initial_norms = np.linalg.norm(vectors, axis=0)
    for step in range(ITERATION_COUNT):
        norms = np.linalg.norm(vectors, axis=0)
        basis[step] = vectors / np.where(norms > 1e-4, norms, np.inf)  # else the space is exhausted
        products = matrix.matmul(matrix.rmatmul(roots * basis[step]))
        held_out[step], vectors = products[rows, folds], roots * products
        T[:, step, step] = np.einsum("ij,ij->j", vectors, basis[step])
        vectors -= T[:, step, step].astype(np.float32) * basis[step]
        if step:
            T[:, step, step - 1] = T[:, step - 1, step] = norms
            vectors -= norms * basis[step - 1]
    shifted = T + PENALTIES[:, None, None, None] * np.eye(ITERATION_COUNT)
    solutions = np.linalg.inv(shifted)[..., 0] * initial_norms[:, None]  # (penalties, systems, iterations)
    errors = [
        np.einsum("ik,ki->i", solution[folds], held_out) - targets[rows, folds] for solution in solutions
    ]
    best = solutions[np.argmin(np.square(errors) @ weights[:, -1])].astype(np.float32)
    return matrix.rmatmul(roots * np.einsum("kij,jk->ij", basis, best))
