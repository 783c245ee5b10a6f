"""The built-in encoder's name. `rbfkit.preprocessing.encoders.text` computes its features."""

from rbfkit.components.contracts import Encoder


class Text(Encoder):
    """A cross-fitted ridge score and an SVD of TF-IDF vectors, and the numbers in the strings. It is the
    default for a text column; name it to read another column as text, or to compare it with a plugin.

    Examples
    --------
    >>> from rbfkit import NetworkSpec, Text
    >>> NetworkSpec(encoders={"title": Text()}).to_dict()["encoders"]
    {'title': {'name': 'text'}}
    """

    name = "text"
