"""Numerical routines on arrays, independent of tables and networks."""
