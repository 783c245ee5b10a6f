"""A fitted model: its networks, prediction, and the model file. This package does no training."""
