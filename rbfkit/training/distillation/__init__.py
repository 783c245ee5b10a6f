"""A small network that is fitted to a model's outputs, and not to the labels."""
