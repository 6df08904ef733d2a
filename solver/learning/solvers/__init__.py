"""Time integration and equilibrium solvers.

The names of this package are imported lazily, so that `check` can load the tasks without loading Numba.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
