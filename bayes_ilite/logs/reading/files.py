"""Reading a log from a file, as people and programs save them."""

import codecs
import csv
import gzip
import io
import json
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_ilite.errors import InputError, listing, require_choice
from bayes_ilite.logs.data import LogData
from bayes_ilite.logs.reading.cells import Source
from bayes_ilite.logs.reading.frames import log_from_frame
from bayes_ilite.logs.reading.headers import header_score, is_unnamed

SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".jsonl", ".ndjson", ".xlsx")
_PREVIEW_ROWS = 60


def log_from_file(
    path: str | os.PathLike[str],
    source: Source,
    columns: Mapping[str, Any] | None,
    arms: Sequence[Any] | None,
    batch_size: int | Sequence[int],
    layout: str | None,
    decimal: str | None,
    encoding: str | None,
    sheet: str | None,
) -> LogData:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected a file's path, not a {type(path).__name__}; for a table use ActionLog.from_frame")
    try:
        frame = _read_table(Path(path), source, columns or {}, encoding, sheet)
    except InputError:
        raise
    except OSError as error:
        raise source.error(f"cannot be read ({error.strerror or error}); check the path") from None
    except (ValueError, EOFError, LookupError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        raise source.error(f"is damaged or not a table ({' '.join(str(error).split())}); export it again") from None
    if decimal is not None:
        require_choice("decimal", decimal, (".", ","))
        source.decimal = decimal
    return log_from_frame(frame, source, columns, arms, batch_size, layout)


def _read_table(
    path: Path, source: Source, mapping: Mapping[str, Any], encoding: str | None, sheet: str | None
) -> pd.DataFrame:
    """The table under its header, indexed by the row numbers that an editor shows."""
    data = path.read_bytes()
    data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    if data.startswith(b"PAR1"):
        return _numbered(pd.read_parquet(io.BytesIO(data)))
    if data.startswith(b"PK\x03\x04"):
        grid = _read_sheet(data, source, sheet)
        header = _find_header(grid.head(_PREVIEW_ROWS).to_numpy().tolist(), mapping)[1]
        return _under_header(_numbered(grid).iloc[header:], source)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise source.error("is an old-style Excel file; save it as .xlsx or .csv")
    text = _decode(data, source, encoding)
    if not text.strip():
        raise source.error("the file is empty")
    if text.lstrip().startswith("{"):
        return _read_json_lines(text, source)
    return _read_delimited(text, source, mapping)


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("date")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _decode(data: bytes, source: Source, encoding: str | None) -> str:
    """Statistical guessers misjudge short tables of labels, and these encodings are told apart without one."""
    if encoding is not None:
        return data.decode(encoding).removeprefix("\ufeff")
    if data.startswith((codecs.BOM_UTF16_BE, b"\0")):
        candidates = ["utf-16-be"]
    elif data.startswith(codecs.BOM_UTF16_LE) or data[1:2] == b"\0":
        candidates = ["utf-16-le"]
    else:
        candidates = ["utf-8", "cp1252"]
    for candidate in candidates:
        with suppress(UnicodeDecodeError):
            text = _decode(data, source, candidate)
            source.notes += [f"encoding: {candidate}"] * (candidate != "utf-8")
            return text
    raise source.error("is not text in a known encoding; name it with encoding= (--encoding)")


def _read_json_lines(text: str, source: Source) -> pd.DataFrame:
    records = {}
    for row, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            try:
                records[row] = dict(json.loads(line))
            except (ValueError, TypeError):
                raise InputError(f"{source.name}, row {row}: is not a JSON object; give one on each line") from None
    return pd.DataFrame(list(records.values()), index=list(records))


def _read_sheet(data: bytes, source: Source, sheet: str | None) -> pd.DataFrame:
    sheets = pd.read_excel(
        io.BytesIO(data), sheet_name=None, header=None, dtype=object, keep_default_na=False, engine="openpyxl"
    )
    filled = [name for name, grid in sheets.items() if not grid.empty]
    if not filled:
        raise source.error("the workbook is empty")
    if sheet not in filled and (sheet is not None or len(filled) > 1):
        raise source.error(f"the sheets with data are {listing(filled)}; pick one with sheet= (--sheet)")
    return sheets[sheet or filled[0]].fillna("")


def _find_header(rows: list[list[Any]], mapping: Mapping[str, Any]) -> tuple[tuple[int, int], int]:
    """How good the best candidate for the header is, and its position."""
    widths = [sum(str(cell).strip() != "" for cell in row) for row in rows]
    usual = sorted(width for width in widths if width) or [0]
    scores = [header_score(row, mapping) for row in rows]
    # A header is about as wide as the data; a line such as `Date,2024-01-05` above it is not.
    wide_enough = [place for place, width in enumerate(widths) if width and width >= usual[len(usual) // 2] - 1]
    if not wide_enough:
        return (0, 0), 0
    best = max(wide_enough, key=lambda place: (scores[place], widths[place] if scores[place] else 0, -place))
    return (scores[best], widths[best]), best


def _read_delimited(text: str, source: Source, mapping: Mapping[str, Any]) -> pd.DataFrame:
    source.all_text = True
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    previews = {
        mark: list(islice(csv.reader(io.StringIO(text[:500_000]), delimiter=mark), _PREVIEW_ROWS)) for mark in ",;\t|"
    }
    headers = {mark: _find_header(rows, mapping) for mark, rows in previews.items()}
    mark = max(headers, key=lambda mark: headers[mark][0])
    source.decimal = "," if mark == ";" else "."
    grid = pd.read_csv(
        io.BytesIO(text.encode()),
        sep=mark,
        header=None,
        names=range(max(map(len, previews[mark]))),
        dtype=str,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=mark != "\t",
    )
    return _under_header(_numbered(grid).iloc[headers[mark][1] :], source)


def _under_header(grid: pd.DataFrame, source: Source) -> pd.DataFrame:
    """`grid` starts at the header row."""
    header = [cell.strip() if isinstance(cell, str) else cell for cell in grid.iloc[0]]
    body = grid.iloc[1:]
    filled = body.apply(lambda column: column.astype(str).str.strip() != "") if len(body) else body.astype(bool)
    last_named = max((place for place, name in enumerate(header) if not is_unnamed(name)), default=0)
    overflowing = filled.iloc[:, last_named + 1 :].any(axis=1)
    if overflowing.any():
        raise InputError(
            f"{source.name}, row {overflowing.idxmax()}: more cells than the header in row {grid.index[0]} has; "
            "put quotes round any value that holds the separator"
        )
    blank = ~filled.any(axis=1)
    repeated = (body == grid.iloc[0]).all(axis=1) & (last_named > 0)
    left_out = {
        "above the header": grid.index[0] - 1,
        "blank": blank.sum(),
        "repeating the header": repeated.sum(),
    }
    if any(left_out.values()):
        source.notes.append("rows left out: " + ", ".join(f"{n:,} {why}" for why, n in left_out.items() if n))
    kept = [place for place, name in enumerate(header) if not is_unnamed(name) or filled.iloc[:, place].any()]
    names = [f"Unnamed: {place}" if is_unnamed(header[place]) else header[place] for place in kept]
    return body[~blank & ~repeated].iloc[:, kept].set_axis(names, axis=1)
