"""Spring networks that learn, through mechanosensitive proteins and motors on their edges."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
