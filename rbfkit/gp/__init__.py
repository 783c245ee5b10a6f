"""A network as a Gaussian process: its kernel, its likelihood, and the solvers for its weights.

"Rasmussen and Williams (2006)" in this package is Gaussian Processes for Machine Learning.
"""
