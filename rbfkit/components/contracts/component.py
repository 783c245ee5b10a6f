"""The base class of all components."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import SerializerFunctionWrapHandler, model_serializer

from rbfkit.numerics.arrays import Array
from rbfkit.settings import Settings

type Arrays = Mapping[str, Array]
type Traced = Any  # a symbolic (rows, columns) array in an export; docs/export.md lists its operations


class Component(Settings):
    """A method and its settings, as a frozen pydantic model.

    Subclass `Clusterer`, `Basis`, `Reducer`, `Activation` or `ColumnEncoder`, not this class. The first
    paragraph of the subclass's docstring is its help text, and should state when to choose it.

    Attributes
    ----------
    name : str
        The name by which a study selects the component; unique within its kind.
    kind : {"clusterer", "basis", "reducer", "activation", "encoder"}
        Set by the five base classes.
    takes_numbers : bool, default=False
        Whether `Y` is passed as floats: standardized targets, or ±1 for classes. A subclass that overrides
        `fit` must declare it again.

    Examples
    --------
    >>> import rbfkit
    >>> reducer = rbfkit.PCA(n_features=3)
    >>> reducer.kind, reducer.to_dict()
    ('reducer', {'name': 'pca', 'n_features': 3})
    """

    name: ClassVar[str]
    kind: ClassVar[str]
    takes_numbers: ClassVar[bool] = False

    @model_serializer(mode="wrap")
    def _serialize_with_name(self, serialize_fields: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {"name": self.name, **serialize_fields(self)}

    @classmethod
    def tuned(cls, **settings: Any) -> dict[str, Any]:
        """Return this component as a block of a search space: `KHarmonicMeans.tuned(p=Range(2, 3.5))`.

        Parameters
        ----------
        **settings
            For each setting, a fixed value, a `Range`, a `Choose`, or "tune" for its declared range.

        Returns
        -------
        dict
            The block, for a study's `network` or `compare`.
        """
        return {"name": cls, **settings}


def is_declared_with(component: Component, attribute: str, method: str) -> bool:
    """Return whether `attribute` is defined in the same class as `method`, or earlier in the MRO.

    `attribute` describes `method`, so it is stale if a subclass overrides only `method`.
    """
    nearest = next(base for base in type(component).__mro__ if {attribute, method} & vars(base).keys())
    return attribute in vars(nearest)
