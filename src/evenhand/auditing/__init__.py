"""Checks, the profiles that judge them, and the report of what they found."""

import lazy_loader

# `eh.checks` is looked up here, and must not be loaded before it is asked for.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["checks"])
