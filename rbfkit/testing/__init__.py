"""Contract checks for the authors of components: `rbfkit.testing.check_component(Cauchy)`."""

from rbfkit.components.contracts import (
    HOOK_BY_KIND,
    Activation,
    Basis,
    Clusterer,
    ColumnEncoder,
    Component,
    Reducer,
)
from rbfkit.testing.activations import check_activation
from rbfkit.testing.bases import check_basis
from rbfkit.testing.call_checks import ContractError
from rbfkit.testing.clusterers import check_clusterer
from rbfkit.testing.declaration import check_declaration, iter_variants
from rbfkit.testing.encoders import check_encoder
from rbfkit.testing.networks import check_in_network
from rbfkit.testing.reducers import check_reducer

__all__ = ["ContractError", "check_component"]


def check_component(component: Component | type[Component]) -> None:
    """Check that a component satisfies the contract of its base class.

    The component runs with its defaults, or the instance's settings, and then across the declared range of
    each setting, on typical and degenerate data. Finally it is fitted in a network, saved and loaded.

    Parameters
    ----------
    component : Component or type
        A subclass of `Clusterer`, `Basis`, `Reducer`, `Activation` or `ColumnEncoder`; an instance if a
        setting has no default.

    Raises
    ------
    ContractError
        At the first violation. The message names the settings, the data and the fix.

    Examples
    --------
    >>> from rbfkit.testing import check_component
    >>> import rbfkit
    >>> class InPlace(rbfkit.Basis):
    ...     "Overwrites its argument."
    ...     name = "in_place"
    ...     def __call__(self, r2):
    ...         r2 += 1
    ...         return 1 / r2
    >>> check_component(InPlace)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    rbfkit.testing.call_checks.ContractError: InPlace(), ...: `__call__` wrote to an argument, ...
    """
    __tracebackhide__ = True  # pytest then shows the author's test, not these frames
    if not issubclass(component if isinstance(component, type) else type(component), tuple(HOOK_BY_KIND)):
        bases = "rbfkit.Clusterer, Basis, Reducer, Activation or ColumnEncoder"
        raise ContractError(f"{component!r} must subclass {bases}.")
    try:
        instance = check_declaration(component)
        for variant in iter_variants(instance):
            match variant:
                case Clusterer():
                    check_clusterer(variant)
                case Basis():
                    check_basis(variant)
                case Reducer():
                    check_reducer(variant)
                case Activation():
                    check_activation(variant)
                case ColumnEncoder():
                    check_encoder(variant)
        check_in_network(instance)
    except ContractError as error:
        raise error.with_traceback(None) from error.__cause__
