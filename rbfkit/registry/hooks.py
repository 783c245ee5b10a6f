"""The plugin hooks. A package registers its module under the entry-point group `rbfkit`."""

from pluggy import HookimplMarker, HookspecMarker

from rbfkit.components.contracts import Activation, Basis, Clusterer, Encoder, Reducer

hookspec = HookspecMarker("rbfkit")
hookimpl = HookimplMarker("rbfkit")


@hookspec
def rbfkit_clusterers() -> list[type[Clusterer]] | None:
    """Return the plugin's clusterer classes."""


@hookspec
def rbfkit_bases() -> list[type[Basis]] | None:
    """Return the plugin's basis function classes."""


@hookspec
def rbfkit_reducers() -> list[type[Reducer]] | None:
    """Return the plugin's reducer classes."""


@hookspec
def rbfkit_activations() -> list[type[Activation]] | None:
    """Return the plugin's output activation classes."""


@hookspec
def rbfkit_encoders() -> list[type[Encoder]] | None:
    """Return the plugin's column encoder classes."""
