"""Hidden nodes as local prototypes of their classes."""

import rbfkit
from rbfkit_prototypes.lvq import LVQ
from rbfkit_prototypes.wendland import Wendland

__all__ = ["LVQ", "Wendland"]


@rbfkit.hookimpl
def rbfkit_clusterers() -> list[type[rbfkit.Clusterer]]:
    return [LVQ]


@rbfkit.hookimpl
def rbfkit_bases() -> list[type[rbfkit.Basis]]:
    return [Wendland]
