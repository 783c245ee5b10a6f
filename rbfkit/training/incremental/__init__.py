"""Incremental learning: update a model from new rows and its sufficient statistics."""
