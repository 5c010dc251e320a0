"""A table from a file, as people and programs save them."""

import csv
import io
import json
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from pathlib import Path

import pandas as pd
from bs4.dammit import UnicodeDammit
from pyarrow import parquet

from bayes_ilite.errors import InputError, listing
from bayes_ilite.logs.reading import containers
from bayes_ilite.logs.reading.delimited import read_delimited
from bayes_ilite.logs.reading.grids import PREVIEW_ROWS, find_header, under_header
from bayes_ilite.logs.reading.source import Source

SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".parquet", ".json", ".jsonl", ".ndjson", ".xlsx"),
    *(".gz", ".bz2", ".xz", ".zst", ".zip", ".tar"),
)
_DAMAGE = (ValueError, EOFError, LookupError, RuntimeError, csv.Error)
_DAMAGED_PACKING = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError)
_NAME_ENCODING = "name it with encoding= (--encoding)"


def read_table(path: str | os.PathLike[str], source: Source, encoding: str | None, sheet: str | None) -> pd.DataFrame:
    """The table under its header, indexed by the row numbers that an editor shows."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected a file's path, not a {type(path).__name__}; for a table use ActionLog.from_frame")
    try:
        return _parsed(containers.contents(Path(path), source), source, encoding, sheet)
    except InputError:
        raise
    except (OSError, *_DAMAGE, *_DAMAGED_PACKING) as error:
        if isinstance(error, OSError) and error.errno:
            raise source.error(f"cannot be read ({error.strerror}); check the path") from None
        raise source.error(f"is damaged or not a table ({' '.join(str(error).split())}); export it again") from None


def _parsed(data: bytes, source: Source, encoding: str | None, sheet: str | None) -> pd.DataFrame:
    if data[:4] == containers.PARQUET:
        containers.require_rows(parquet.read_metadata(io.BytesIO(data)).num_rows, source)
        return _numbered(pd.read_parquet(io.BytesIO(data)))
    if data[:4] == containers.ZIP:
        grid = _read_sheet(data, source, sheet)
        place = find_header(grid.head(PREVIEW_ROWS).to_numpy().tolist(), source)[1]
        return under_header(grid.iloc[place].tolist(), place + 1, grid.iloc[place + 1 :], source)
    if data[:4] == b"\xd0\xcf\x11\xe0":
        raise source.error("is an old-style Excel file; save it as .xlsx or .csv")
    text = _decode(data, source) if encoding is None else str(data, encoding).removeprefix("\ufeff")
    if not text or text.isspace():
        raise source.error("the file is empty")
    if re.match(r"\s*\{", text):
        return _read_json_lines(text, source)
    if re.match(r"\s*\[\s*\{", text):
        records = json.loads(text)
        if not all(isinstance(record, dict) for record in records):
            raise ValueError("the array holds other things than objects")
        return _numbered(pd.DataFrame(records))
    utf8 = data if text.isascii() and len(text) == len(data) else text.encode()
    del text
    return read_delimited(utf8, source)


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("date")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _decode(data: bytes, source: Source) -> str:
    # Latin-1 takes any bytes, which keeps the library from asking whatever statistical guesser is installed.
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"])
    text = decoded.unicode_markup or ""
    if decoded.original_encoding == "latin-1":
        raise source.error(f"is not text in a known encoding; {_NAME_ENCODING}")
    source.notes += [f"encoding: {decoded.original_encoding}"] * (decoded.original_encoding != "utf-8")
    if "\0" in text:
        cause = "NUL characters were left out, which can garble labels"
        source.doubt("NUL", cause, f"if the text is 'utf-16-le' or the like, {_NAME_ENCODING}")
        return text.replace("\0", "")
    return text


def _read_json_lines(text: str, source: Source) -> pd.DataFrame:
    records = {}
    for row, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            try:
                records[row] = dict(json.loads(line))
            except (ValueError, TypeError):
                problem = "is not a JSON object; give one on each line, or an array of them"
                raise InputError(f"{source.name}, row {row}: {problem}") from None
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
