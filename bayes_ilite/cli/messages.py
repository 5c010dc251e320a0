"""How the command reports a mistake."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bayes_ilite.errors import InputError

MISTAKE, INTERRUPTED = 2, 130


def complain(message: Any, kind: str = "error") -> None:
    print(f"bayes-ilite: {kind}: {' '.join(str(message).split())}", file=sys.stderr)


@contextmanager
def complaining() -> Iterator[None]:
    """Report a mistake, and go on with the next log."""
    try:
        yield
    except InputError as error:
        complain(error)
