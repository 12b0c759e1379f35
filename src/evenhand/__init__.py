"""Evenhand tells an insurer whether its prices and decisions are fair, in which sense, and how sure that is."""

# Names load on first use, so that `evenhand --help` need not wait for Polars and SciPy. `__init__.pyi` lists them.
import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"
