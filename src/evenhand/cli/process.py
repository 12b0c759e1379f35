"""What a command may do because the process is its own, and a library may not."""

import gc
import importlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from evenhand.cli.output import Output


@contextmanager
def own_process(output: Output | None) -> Iterator[None]:
    """Start and end quickly, around a command that has this `output`."""
    # Jobs keep BLAS to one thread, so its pool would only spin as it starts.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with ExitStack() as stack:
        if output is not None and output.writes_report:
            from evenhand.documents.drawing import drawing_apart

            stack.enter_context(drawing_apart())
        if output is not None:
            # Loading makes some 200,000 objects and no garbage, which every full collection would walk again.
            gc.disable()
            importlib.import_module("evenhand.reporting")
            gc.freeze()
            gc.enable()
        yield
    # Python's last collection would free only what the system is about to take back.
    gc.freeze()
