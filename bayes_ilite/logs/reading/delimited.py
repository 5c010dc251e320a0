"""A table from text with separators."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from bayes_ilite.logs.reading.cells import TEXT
from bayes_ilite.logs.reading.grids import PREVIEW_ROWS, find_header, under_header
from bayes_ilite.logs.reading.headers import likely_role, several, tidy
from bayes_ilite.logs.reading.source import Source

# A round number, and seconds since 1970.
_DIGITS = {"round": "[0-9]+", "time": "[0-9]{10,}"}
_CODED = pa.dictionary(pa.int32(), pa.string())


def read_delimited(utf8: Any, source: Source) -> pd.DataFrame:
    source.all_text = True
    start = utf8[:500_000].decode(errors="ignore")
    previews = {
        mark: list(islice(csv.reader(io.StringIO(start, newline=None), delimiter=mark), PREVIEW_ROWS))
        for mark in ",;\t|"
    }
    headers = {mark: find_header(rows, source) for mark, rows in previews.items()}
    mark = max(headers, key=lambda mark: headers[mark][0])
    source.usual_decimal = "," if mark == ";" else "."
    rows, place = previews[mark], headers[mark][1]
    # Blank lines at the end are not rounds, even in a file of one column.
    trailing = len(utf8[-1000:]) - len(utf8[-1000:].rstrip(b"\r\n"))
    data, quoted = pa.py_buffer(utf8)[: len(utf8) - trailing], utf8.find(b'"') >= 0
    # Arrow's parser is many times the faster, but takes no short row, untidy round number or space before a quote.
    if not (quoted and utf8.find(b' "') >= 0 and re.search(rf'[{mark}\r\n] +"'.encode(), utf8)):
        types = _types(rows[place:], source)
        lines = place + 1 + sum(cell.count("\n") for row in rows[: place + 1] for cell in row)
        with suppress(pa.ArrowInvalid):
            table = arrow_csv.read_csv(
                data,
                arrow_csv.ReadOptions(column_names=list(types), skip_rows=lines),
                arrow_csv.ParseOptions(delimiter=mark, newlines_in_values=quoted, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(column_types=types, null_values=[], check_utf8=False),
            )
            # Arrow takes all that follows an unclosed quote for the last cell, where pandas objects.
            if not any(re.search(r"[\r\n]", str(cell)) for cell in table.columns[-1][-1:].to_pylist()):
                body = table.to_pandas(types_mapper={pa.string(): TEXT}.get, split_blocks=True)
                return under_header(rows[place], place + 1, body, source)
    grid = pd.read_csv(
        io.BytesIO(data),
        sep=mark,
        header=None,
        names=range(max(map(len, rows))),
        dtype=str,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=mark != "\t",
    ).astype(TEXT)
    return under_header(grid.iloc[place].tolist(), place + 1, grid.iloc[place + 1 :], source)


def _types(rows: list[list[str]], source: Source) -> dict[str, Any]:
    """Cells stay text, coded if the first rows repeat. Only what can be nothing else is converted as it is parsed."""
    types = {}
    for place, header in enumerate(rows[0]):
        cells = [row[place] for row in rows[1:] if place < len(row)]
        mapped = [role for role, given in source.columns.items() if tidy(header) in map(tidy, several(given))]
        role = mapped[0] if mapped else likely_role(header)
        if role in _DIGITS and all(re.fullmatch(_DIGITS[role], cell) for cell in cells):
            types[str(place)] = pa.int64()
        elif role == "time" and all(re.fullmatch(r"\d{4}-\d\d-\d\d[ T][\d:]+(\.\d{1,6})?", cell) for cell in cells):
            types[str(place)] = pa.timestamp("us")
        else:
            types[str(place)] = _CODED if 2 * len(set(cells)) <= len(cells) else pa.string()
    return types
