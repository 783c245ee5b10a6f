"""The coalitions of columns from which Shapley values are computed."""

from abc import ABC, abstractmethod
from math import comb

import numpy as np

from rbfkit.numerics.arrays import Array


class Coalitions(ABC):
    """A sequence of coalitions for each background row, starting with the empty coalition."""

    players: Array  # sorted column indices
    shape: tuple[int, int]  # (background rows, coalitions per background row)

    @abstractmethod
    def get_member_masks(self, background_index: int, block: slice) -> Array:
        """Return which players are in the coalitions of `block`, with shape (coalitions, players)."""

    @abstractmethod
    def sum_members(self, terms: Array) -> Array:
        """Sum `terms` over each coalition's members.

        `terms` has shape (background rows or 1, players, k). The result broadcasts to
        (background rows, coalitions, k).
        """

    def sum_nonmembers(self, terms: Array) -> Array:
        """Sum the nonnegative `terms` over the players outside each coalition."""
        return np.asarray(np.maximum(terms.sum(axis=1, keepdims=True) - self.sum_members(terms), 0))

    @abstractmethod
    def compute_shapley_values(self, payoffs: Array, weights: Array | None = None) -> Array:
        """Return the Shapley values, with shape (rows, players).

        `payoffs` has shape (rows, background rows, coalitions), and `weights` (background rows,).
        """


class ExhaustiveCoalitions(Coalitions):
    """All 2**players coalitions, which give the exact values (Shapley, 1953)."""

    def __init__(self, players: Array, background_count: int) -> None:
        count = len(players)
        self.players, self.shape = players, (background_count, 2**count)
        self._masks = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(float)
        shapley_weights = np.array([1 / (count * comb(count - 1, size)) for size in range(count)] + [0])
        sizes = self._masks.sum(axis=1, keepdims=True).astype(int)
        self._coefficients = np.where(self._masks, shapley_weights[sizes - 1], -shapley_weights[sizes])

    def get_member_masks(self, background_index: int, block: slice) -> Array:
        return self._masks[block].astype(bool)

    def sum_members(self, terms: Array) -> Array:
        return np.asarray(self._masks @ terms)

    def compute_shapley_values(self, payoffs: Array, weights: Array | None = None) -> Array:
        return np.asarray(np.average(payoffs, axis=1, weights=weights) @ self._coefficients)


class PermutationCoalitions(Coalitions):
    """Antithetic permutation sampling (Mitchell et al., 2022), with one permutation per background row.

    The players join in a random order, and then leave in the same order. This is exact for main effects
    and pairwise interactions, and samples the interactions of higher order.
    """

    def __init__(self, players: Array, background_count: int) -> None:
        self.players, self.shape = players, (background_count, 2 * len(players))
        identity = np.tile(np.arange(len(players)), (background_count, 1))
        self._permutations = np.random.default_rng(0).permuted(identity, axis=1)
        self._ranks = self._permutations.argsort(axis=1)

    def get_member_masks(self, background_index: int, block: slice) -> Array:
        steps, ranks = np.arange(self.shape[1])[block, None], self._ranks[background_index]
        return np.asarray((ranks < steps) & (steps <= ranks + len(ranks)))

    def sum_members(self, terms: Array) -> Array:
        count = len(self.players)
        ordered = terms[np.arange(self.shape[0])[:, None] % len(terms), self._permutations]
        sums = np.empty((*self.shape, terms.shape[2]))
        sums[:, 0] = 0
        np.cumsum(ordered, axis=1, out=sums[:, 1 : count + 1])
        np.cumsum(ordered[:, :0:-1], axis=1, out=sums[:, :count:-1])
        return sums

    def compute_shapley_values(self, payoffs: Array, weights: Array | None = None) -> Array:
        on_join, on_leave = np.split(np.roll(payoffs, -1, axis=2) - payoffs, 2, axis=2)
        marginals = np.take_along_axis((on_join - on_leave) / 2, self._ranks[None], axis=2)
        return np.asarray(np.average(marginals, axis=1, weights=weights))
