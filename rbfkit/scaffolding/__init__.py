"""Aids for writing studies and plugins: the component catalog, the JSON Schema, and templates."""
