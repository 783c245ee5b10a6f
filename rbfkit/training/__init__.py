"""Fit a model from network settings and labeled rows."""
