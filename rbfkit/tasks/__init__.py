"""The mathematics of each task: target encoding, loss, metrics and output layer."""
