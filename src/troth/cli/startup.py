"""Process-wide settings that shorten a command's start-up. They would be intrusive in the library."""

import gc
import os
import sys
from importlib.util import LazyLoader, find_spec, module_from_spec

# Importing SciPy evaluates every attribute of NumPy, which imports these subpackages. troth uses none.
_DEFERRED_NUMPY_SUBPACKAGES = ("ctypeslib", "f2py", "polynomial", "testing")


def import_numerical_libraries() -> None:
    """Import NumPy, SciPy's sparse module and Polars, without the work that no command needs."""
    if "numpy" in sys.modules:
        return
    # Every job limits BLAS to one thread, so a thread pool would only spin while it waits.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Modules live until exit, so collections during their import, and later ones, would free none of them.
    gc.disable()
    try:
        import numpy as np

        for name in _DEFERRED_NUMPY_SUBPACKAGES:
            if (spec := find_spec(f"numpy.{name}")) and spec.loader and spec.name not in sys.modules:
                spec.loader = LazyLoader(spec.loader)
                module = sys.modules[spec.name] = module_from_spec(spec)
                spec.loader.exec_module(module)
                setattr(np, name, module)

        import troth.cli.terminal
        import troth.core.arrays  # noqa: F401
        from troth.core.runtime import reduce_garbage_collection

        reduce_garbage_collection()
    finally:
        gc.freeze()
        gc.enable()
