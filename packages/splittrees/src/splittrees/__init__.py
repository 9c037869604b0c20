"""Sparse decision trees, near-optimal in milliseconds, and the other trees that fit as well."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
