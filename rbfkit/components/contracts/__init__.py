"""The abstract base classes of clusterers, bases, reducers, activations and encoders.

Except in an encoder, `X` is float64 (rows, features) and `Y` is bool (rows, classes), with one True per row
for single-label data. A class may have no rows. For regression the classes are quantile bins of the target.
Arguments are shared between trials and must not be modified.
"""

from rbfkit.components.contracts.activation import Activation
from rbfkit.components.contracts.basis import Basis
from rbfkit.components.contracts.clusterer import Clusterer
from rbfkit.components.contracts.component import Arrays, Component, Traced, is_declared_with
from rbfkit.components.contracts.encoder import ColumnEncoder, Encoder
from rbfkit.components.contracts.reducer import Projection, Reducer, Selector, StepReducer

__all__ = [
    "HOOK_BY_KIND",
    "Activation",
    "Arrays",
    "Basis",
    "Clusterer",
    "ColumnEncoder",
    "Component",
    "Encoder",
    "Projection",
    "Reducer",
    "Selector",
    "StepReducer",
    "Traced",
    "is_declared_with",
]

HOOK_BY_KIND: dict[type[Component], str] = {
    Clusterer: "rbfkit_clusterers",
    Basis: "rbfkit_bases",
    Reducer: "rbfkit_reducers",
    Activation: "rbfkit_activations",
    Encoder: "rbfkit_encoders",
}
