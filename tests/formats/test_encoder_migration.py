"""A format 2 part of type `encode` gives the same features, in the same order, after migration."""

import numpy as np

from rbfkit.data.features import Column, Features
from rbfkit.network.migration import migrate_encoder


def test_migrated_encoder_preserves_feature_names_and_values():
    columns = [
        Column("town", ("a", "b")),
        Column("x"),
        Column("shop", ("c",)),
        Column("day", quantity="date"),
    ]
    encoder = migrate_encoder(
        {
            "numeric": np.array([1, 3]),
            "means": np.array([0.5, 7.0]),
            "bounds": np.array([[0.0, -100.0], [2.0, 100.0]]),
            "differences": np.array([[1, 0]]),
            "cycles": np.array([[1, 7.0]]),
            "wide": np.array([[0, 2], [2, 6]]),
            "level_values": np.arange(10.0, 17.0)[:, None],
            "level_kinds": ("target mean",),
            "indicators": np.array([[0, 1], [1, -2], [2, -2]]),
        }
    )
    values = np.array([[1, 5, 0, 1.75], [-1, np.nan, np.nan, 3.5]])
    expected = {
        "x": [2, 0.5],
        "day": [1.75, 3.5],
        "day − x": [-0.25, 0],
        "day: week sine": [1, 0],
        "day: week cosine": [0, -1],
        "town: target mean 1": [13, 11],
        "shop: target mean 1": [16, 14],
        "town=b": [1, 0],
        "x=?": [0, 1],
        "shop=?": [0, 1],
    }
    assert encoder.get_feature_names(columns) == list(expected)
    assert np.allclose(encoder(Features(values, ())).T, list(expected.values()))
