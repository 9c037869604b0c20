"""Out-of-distribution detection with weighted logical rules, on top of any detector."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
