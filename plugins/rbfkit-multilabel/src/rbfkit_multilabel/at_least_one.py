"""A multi-label activation that predicts at least one label per row."""

import numpy as np

import rbfkit
from rbfkit import Array


class AtLeastOne(rbfkit.Sigmoid):
    """As `sigmoid`, but an empty prediction gets its most probable label. Choose it if all rows have one."""

    name = "at_least_one"

    def decide(self, outputs: Array, fitted: rbfkit.Arrays) -> Array:
        decisions = super().decide(outputs, fitted)
        empty = np.flatnonzero(~decisions.any(axis=1))
        decisions[empty, self.probabilities(outputs[empty], fitted).argmax(axis=1)] = True
        return decisions
