"""What happens on a machine with no folder that compiled code can be kept in."""

import atexit
import os
import shutil
import tempfile
import warnings
from functools import cache
from pathlib import Path


@cache
def say_uncached() -> None:
    warnings.warn(
        "bayes_ilite has no writable cache folder, so it compiles afresh in every process. "
        "To keep the compiled code, set HOME to a folder that you can write to.",
        stacklevel=2,
    )


def _writable(folder: str) -> bool:
    path = Path(os.path.expanduser(folder)).absolute()
    nearest = next(place for place in (path, *path.parents) if os.path.exists(place))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


@cache
def lend_scratch_folder() -> None:
    """PyTensor and ArviZ 0.23 cannot even be imported without folders of their own, so give them temporary ones."""
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    configured = "compiledir" in flags or os.path.exists(os.path.expanduser(os.getenv("PYTENSORRC", "~/.pytensorrc")))
    if os.name == "nt" or configured or _writable("~/.pytensor"):
        return
    scratch = tempfile.mkdtemp(prefix="bayes_ilite-")
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    os.environ["PYTENSOR_FLAGS"] = ",".join(filter(None, [flags, f"base_compiledir={scratch}"]))
    if not _writable(os.environ.get("XDG_CACHE_HOME", "~/.cache")):
        os.environ["XDG_CACHE_HOME"] = scratch
    say_uncached()
