"""A file's bytes, out of any compression or archive, and only if they are within the limits."""

import bz2
import gzip
import io
import lzma
import mmap
import re
import tarfile
import zipfile
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa

from bayes_ilite import limits
from bayes_ilite.errors import listing
from bayes_ilite.logs.reading.source import Source

PARQUET, ZIP = b"PAR1", b"PK\x03\x04"
_COMPRESSIONS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda packed: pa.input_stream(packed, compression="zstd"),
}
_MOST_LAYERS = 3
# Bytes. Copying a larger file takes a good part of the time to parse it.
_MAPPED_FROM = 2**24
# Room for a header and title rows.
_EXTRA_LINES = 60


def require_rows(rows: int, source: Source) -> None:
    if rows > limits.ROWS:
        raise source.error(f"is past the limit of {limits.ROWS:,} rows; give counts per batch")


def contents(path: Path, source: Source) -> Any:
    """As bytes, or a map of them. They are first measured a piece at a time, so too many cost no memory."""
    with ExitStack() as stack:
        stream: Any = stack.enter_context(path.open("rb"))
        if not stream.seekable():
            # A pipe can be read only once.
            stream = io.BytesIO(_measured(stream, source, keep=True))
        _measured(_unpacked(stream, stack, source), source, keep=False)
        stream.seek(0)
        unpacked = _unpacked(stream, stack, source)
        if unpacked is stream and path.stat().st_size > _MAPPED_FROM:
            return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        return unpacked.read()


def _measured(stream: Any, source: Source, keep: bool) -> bytes:
    piece, kept, size = stream.read(2**20), [], 0
    # What ends a row: a line break of either kind, or the brace after each record of a JSON array.
    ends = b"" if piece.startswith((PARQUET, ZIP)) else b"\n\r" + b"}" * (b"[" in piece[:8])
    counts = np.zeros(len(ends), dtype=np.int64)
    while piece:
        size += len(piece)
        counts += np.array([np.count_nonzero(np.frombuffer(piece, np.uint8) == end) for end in ends], dtype=np.int64)
        require_rows(counts.max(initial=0) - _EXTRA_LINES, source)
        if size > limits.BYTES:
            raise source.error(f"is past the limit of {limits.BYTES:,} bytes, unpacked; leave out the unused columns")
        kept += [piece] * keep
        piece = stream.read(2**20)
    return b"".join(kept)


def _unpacked(stream: Any, stack: ExitStack, source: Source) -> Any:
    """Told by the first bytes, since names are often wrong."""
    for _ in range(_MOST_LAYERS):
        start = stream.read(262)
        stream.seek(0)
        opener = next((opener for mark, opener in _COMPRESSIONS.items() if re.match(mark, start)), None)
        if opener:
            stream = stack.enter_context(opener(stream))
        elif start.startswith(ZIP):
            zipped = stack.enter_context(zipfile.ZipFile(stream))
            if "[Content_Types].xml" in zipped.namelist():
                stream.seek(0)
                break
            stream = zipped.open(_only([item.filename for item in zipped.infolist() if not item.is_dir()], source))
        elif start[257:] == b"ustar":
            tar = stack.enter_context(tarfile.TarFile(fileobj=stream))
            stream = tar.extractfile(_only([item.name for item in tar if item.isfile()], source))
        else:
            break
        if not stream.seekable():
            break
    return stream


def _only(names: list[str], source: Source) -> str:
    """macOS adds hidden files to an archive."""
    names = [name for name in names if not PurePosixPath(name).name.startswith(".")]
    if len(names) != 1:
        raise source.error(f"holds {listing(names) or 'no file'}; an archive must hold one table, so unpack it")
    return names[0]
