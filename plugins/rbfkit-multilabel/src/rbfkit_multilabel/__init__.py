"""Feature selection and decisions for multi-label data."""

import rbfkit
from rbfkit_multilabel.at_least_one import AtLeastOne
from rbfkit_multilabel.relieff import ReliefF

__all__ = ["AtLeastOne", "ReliefF"]


@rbfkit.hookimpl
def rbfkit_reducers() -> list[type[rbfkit.Reducer]]:
    return [ReliefF]


@rbfkit.hookimpl
def rbfkit_activations() -> list[type[rbfkit.Activation]]:
    return [AtLeastOne]
