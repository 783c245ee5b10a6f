"""The built-in clusterers, one per module."""
