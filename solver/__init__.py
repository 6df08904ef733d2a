"""cytomech: spring networks that learn, and branched actin grown under a controlled load.

The public names are listed in `__init__.pyi`. Each is imported on first use, so `import solver` is fast.
"""

import lazy_loader

__version__ = "0.4.0.dev0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
