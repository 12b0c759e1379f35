"""What a command may do because the process is its own, and a library may not."""

import gc
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from evenhand.cli.output import Output

_M_ARENA_MAX = -8


def _share_one_heap() -> None:
    """glibc gives each thread a heap, and what one has freed is then of no use to another."""
    import ctypes
    import platform

    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


@contextmanager
def own_process(output: Output | None, *, quotes: bool = False) -> Iterator[None]:
    """Start and end quickly, around a command that has this `output` or that only `quotes`."""
    # Jobs keep BLAS to one thread, so its pool would only spin as it starts.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with ExitStack() as stack:
        if output is not None and output.writes_report:
            from evenhand.documents.drawing import drawing_apart

            stack.enter_context(drawing_apart())
        if output is not None or quotes:
            _share_one_heap()
            # Loading makes some 200,000 objects and no garbage, which every full collection would walk again.
            gc.disable()
            if quotes:
                _put_off_scipy()
            importlib.import_module("evenhand.correcting.methods" if quotes else "evenhand.reporting")
            gc.freeze()
            gc.enable()
        yield
    # Python's last collection would free only what the system is about to take back.
    gc.freeze()


def _put_off_scipy() -> None:
    """Load these parts when they are first used, as most rules never do. Only one thread may be the first."""
    for name in ("special", "sparse", "linalg"):
        if f"scipy.{name}" not in sys.modules:
            spec = importlib.util.find_spec(f"scipy.{name}")
            assert spec
            assert spec.loader
            spec.loader = importlib.util.LazyLoader(spec.loader)
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(sys.modules["scipy"], name, module)
