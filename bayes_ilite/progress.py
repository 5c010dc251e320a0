"""Progress on standard error."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(total: int, label: str, shown: bool) -> Any:
    """A bar that appears once the work has taken a second, and is redrawn rarely in a log file."""
    return tqdm(
        total=total,
        desc=label,
        disable=not shown,
        delay=1,
        leave=False,
        mininterval=0.2 if sys.stderr.isatty() else 2,
        bar_format="{desc}: {percentage:3.0f}% |{bar:20}| {elapsed} so far, {remaining} to go",
    )
