"""Writing a command's results without harming earlier ones."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_ilite.errors import InputError

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def require_room(folder: Path, names: list[str], overwrite: bool) -> None:
    """Refuse before any work is done."""
    for path in (folder / name for name in names):
        if path.is_dir():
            raise InputError(f"{path} is a folder; choose another --out")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists already; pass --overwrite to replace it, or choose another --out")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a folder that can be written to; choose another --out")


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A folder for drafts, whose files move into `folder` only when all of them are whole."""
    created = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as drafts:
            yield Path(drafts)
            names = sorted(os.listdir(drafts))
            for name in names:
                os.replace(Path(drafts, name), folder / name)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written to ({error.strerror or error}); choose another --out") from None
    finally:
        if created:
            with suppress(OSError):
                folder.rmdir()
    print(f"Wrote {', '.join(names)} in {folder}")


def _as_text(value: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running a label as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def write_csv(table: pd.DataFrame, path: Path) -> None:
    texts = {name: column.map(_as_text) for name, column in table.items() if column.dtype.kind not in "iufbM"}
    safe = table.assign(**texts).rename(columns=_as_text)
    # Excel needs the byte-order mark to read anything but ASCII as UTF-8.
    plain = all(str(value).isascii() for values in (table.columns, *texts.values()) for value in pd.unique(values))
    safe.to_csv(path, index=False, encoding="utf-8" if plain else "utf-8-sig")


def write_figure(figure: Any, path: Path) -> None:
    from matplotlib import pyplot

    figure.savefig(path, dpi=130)
    pyplot.close(figure)
