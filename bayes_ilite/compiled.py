"""How the numerical kernels are compiled, cached on disk and announced."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numba
import numpy as np
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# The annotations carry Numba's types, so that a named tuple of them can cross a C callback.
Vector = Annotated[np.ndarray, numba.float64[::1]]
Matrix = Annotated[np.ndarray, numba.float64[:, ::1]]
Cube = Annotated[np.ndarray, numba.float64[:, :, ::1]]
Cubes = Annotated[np.ndarray, numba.float64[:, :, :, ::1]]
Indices = Annotated[np.ndarray, numba.int64[::1]]
IndexCube = Annotated[np.ndarray, numba.uint32[:, :, ::1]]

OPTIONS: dict[str, Any] = {"cache": True, "error_model": "numpy", "fastmath": {"contract"}}
_PACKAGE = Path(__file__).parent


def allocating_kernel(function: Function) -> Function:
    return numba.njit(function, nogil=True, no_cfunc_wrapper=True, **OPTIONS)


def kernel(function: Function, **options: Any) -> Function:
    """A kernel that neither makes nor returns arrays. Without reference counts it compiles and runs faster."""
    return numba.njit(function, nogil=True, no_cfunc_wrapper=True, _nrt=False, **(OPTIONS | options))


def inner_kernel(function: Function) -> Function:
    """A kernel that only other kernels call."""
    return kernel(function, no_cpython_wrapper=True)


def summing_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, which lets dot products use vector instructions."""
    return kernel(function, fastmath={"contract", "reassoc"})


def pasted_kernel(function: Function) -> Function:
    """A kernel that only strings others together. Compiled apart, it would optimise all of them once more."""
    return kernel(function, inline="always")


def inlined(function: Function) -> Function:
    """A scalar function that is pasted into its callers, so that their loops can be vectorised."""
    return kernel(function, forceinline=True, no_cpython_wrapper=True, cache=False)


class _Announcer(event.Listener):
    """Speaks for as long as Numba runs compiler passes, which loading from disk does not."""

    opening = "Compiling for this machine, which takes a minute or so and is done once "

    def __init__(self) -> None:
        self.depth, self.done = 0, threading.Event()

    def on_start(self, event: Any) -> None:
        self.depth += 1

    def on_end(self, event: Any) -> None:
        self.depth -= 1

    def watch(self) -> None:
        speaking, finished, idle = False, False, 0
        while not finished:
            finished = self.done.wait(1)
            idle = 0 if self.depth > 0 else idle + 1
            if idle == 0:
                print("." if speaking else _Announcer.opening, end="", file=sys.stderr, flush=True)
                speaking, _Announcer.opening = True, "Still compiling "
            elif speaking and (finished or idle > 1):
                print(file=sys.stderr, flush=True)
                speaking = False


_announcing = threading.Lock()


@contextmanager
def announcing_compilation(shown: bool = True) -> Iterator[None]:
    """Say why the first call on a machine is slow."""
    if not shown or not _announcing.acquire(blocking=False):
        yield
        return
    announcer = _Announcer()
    watcher = threading.Thread(target=announcer.watch, daemon=True)
    watcher.start()
    try:
        with event.install_listener("numba:run_pass", announcer):
            yield
    finally:
        announcer.done.set()
        watcher.join()
        _announcing.release()


def _drop_stale_kernels() -> None:
    """Numba sees a change to a kernel's own file only, not to the kernels it calls: after an
    update of the source, compiled code older than any kernel file must go."""
    sources = [path for folder in ("learner", "bayes", "simulation") for path in _PACKAGE.glob(f"{folder}/*.py")]
    newest = max(path.stat().st_mtime for path in sources if b"bayes_ilite.compiled" in path.read_bytes())
    for index in _PACKAGE.glob("*/__pycache__/*.nbi"):
        with suppress(OSError):
            if index.stat().st_mtime < newest:
                index.unlink()


_drop_stale_kernels()
