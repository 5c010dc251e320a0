"""How the command reports a mistake."""

import sys
from typing import Any

MISTAKE, INTERRUPTED = 2, 130


def complain(message: Any, kind: str = "error") -> None:
    print(f"bayes-ilite: {kind}: {' '.join(str(message).split())}", file=sys.stderr)
