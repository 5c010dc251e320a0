"""Saying why the first call on a machine is slow."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event


def _of_arviz(compiling: Any) -> bool:
    """ArviZ 0.23 compiles a little in every process."""
    return str(compiling.data["module"]).startswith("arviz")


class _Announcer(event.Listener):
    """Speaks for as long as Numba runs compiler passes, which loading from disk does not."""

    opening = "Compiling for this machine, which is done once for each kind of model "

    def __init__(self) -> None:
        self.depth, self.done = 0, threading.Event()

    def on_start(self, event: Any) -> None:
        self.depth += not _of_arviz(event)

    def on_end(self, event: Any) -> None:
        self.depth -= not _of_arviz(event)

    def watch(self) -> None:
        speaking, finished, idle = False, False, 0
        while not finished:
            finished = self.done.wait(1)
            idle = 0 if self.depth > 0 else idle + 1
            if idle == 0:
                print("." if speaking else _Announcer.opening, end="", file=sys.stderr, flush=True)
                speaking, _Announcer.opening = True, "Still compiling "
            elif speaking and (finished or idle > 3):
                print(file=sys.stderr, flush=True)
                speaking = False


_announcing = threading.Lock()


@contextmanager
def announcing_compilation(shown: bool = True) -> Iterator[None]:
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
