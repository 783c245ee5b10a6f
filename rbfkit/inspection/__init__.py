"""Interpretation of a fitted model and of its predictions."""
