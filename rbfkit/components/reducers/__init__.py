"""The built-in reducers, one per module."""
