"""Writing a command's results without harming earlier ones."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_ilite.errors import InputError
from bayes_ilite.logs.labels import FORMULA_LIKE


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
def staged(folder: Path, outdated: Sequence[str] = ()) -> Iterator[Path]:
    """A folder for drafts. When all are whole they move into `folder`, and the `outdated` files go: all, or none."""
    # Not from tempfile, whose folders pass their owner-only permissions on to files under Windows.
    created, work = not folder.exists(), folder / f".draft-{secrets.token_hex(4)}"
    try:
        (drafts := work / "new").mkdir(parents=True)
        yield drafts
        names = sorted(os.listdir(drafts))
        _move_in(drafts, folder, [*(name for name in outdated if (folder / name).exists()), *names])
    except OSError as error:
        raise InputError(f"{folder}: cannot be written to ({error.strerror or error}); choose another --out") from None
    finally:
        shutil.rmtree(work, ignore_errors=True)
        if created:
            with suppress(OSError):
                folder.rmdir()
    print(f"Wrote {', '.join(names)} in {folder}")


def _move_in(drafts: Path, folder: Path, names: list[str]) -> None:
    """A name with no draft is removed. If a file is locked, the earlier ones come back and the drafts are kept."""
    earlier, changed = drafts.with_name("earlier"), []
    earlier.mkdir()
    try:
        for name in names:
            if (folder / name).exists():
                shutil.copy2(folder / name, earlier)
            if (drafts / name).exists():
                os.replace(drafts / name, folder / name)
            else:
                (folder / name).unlink()
            changed.append(name)
    except BaseException as error:
        for moved in changed:
            if (folder / moved).exists():
                os.replace(folder / moved, drafts / moved)
            if (earlier / moved).exists():
                os.replace(earlier / moved, folder / moved)
        if not isinstance(error, OSError):
            raise
        kept = shutil.copytree(drafts, tempfile.mkdtemp(prefix="bayes-ilite-"), dirs_exist_ok=True)
        raise InputError(
            f"{folder / name} cannot be replaced ({error.strerror or error}); close any program that has it open. "
            f"The earlier results are unchanged, and the new ones are in {kept}"
        ) from None


def _as_text(value: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running a label as a formula. The reader takes it off again."""
    return f"'{value}" if isinstance(value, str) and FORMULA_LIKE.match(value) else value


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
