"""The four contracts, and the built-in components."""
