"""Radial basis function networks, tuned and scored by nested cross-validation."""

import lazy_loader

# The public names are listed in __init__.pyi. Each loads on first use, so that `rbfkit --help` imports no
# numerical library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
