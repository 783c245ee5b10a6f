"""The column encoders. To add one, subclass `BlockEncoder` in a new module and list it here."""

from rbfkit.preprocessing.encoders import (
    base,
    categorical,
    datetime,
    difference,
    missing_flag,
    numeric,
    plugin,
    target_mean,
    text,
)

ENCODER_TYPES: list[type[base.BlockEncoder]] = [
    numeric.NumericEncoder,
    difference.DifferenceEncoder,
    datetime.CycleEncoder,
    target_mean.CategoryTableEncoder,
    text.TextEncoder,
    plugin.PluginEncoder,
    categorical.OneHotEncoder,
    missing_flag.MissingFlagEncoder,
]
