"""What a table may come in, and the limits on its size."""

import gzip
import tracemalloc
import zipfile

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from same_log import assert_same

import bayes_ilite as bi
from bayes_ilite import limits

COLUMNS = {"trial": [2, 1, 3], "choice": ["b", "é", "b"]}
FRAME = pd.DataFrame(COLUMNS)
LOG = bi.ActionLog.from_actions(["é", "b", "b"])


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip", "tar", "tar.gz", "tar.bz2", "tar.xz"])
def test_what_pandas_compresses(tmp_path, suffix):
    FRAME.to_csv(tmp_path / f"log.csv.{suffix}", index=False)
    FRAME.to_json(tmp_path / f"log.json.{suffix}", orient="records", indent=2)
    for path in tmp_path.iterdir():
        assert_same(bi.read_log(path), LOG)


def test_zstandard(read):
    assert_same(read(pa.compress(FRAME.to_csv().encode(), "zstd", asbytes=True), "log.csv.zst"), LOG)


def test_an_archive_holds_one_table_besides_hidden_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "log.zip", "w") as archive:
        archive.writestr("__MACOSX/._log.csv", b"\0\5")
        archive.writestr("data/log.csv", FRAME.to_csv())
    assert_same(bi.read_log(tmp_path / "log.zip"), LOG)
    with zipfile.ZipFile(tmp_path / "log.zip", "a") as archive:
        archive.writestr("other.csv", FRAME.to_csv())
    with pytest.raises(bi.InputError, match=r"other\.csv.*one table"):
        bi.read_log(tmp_path / "log.zip")


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_other_libraries_tables_keep_their_names(make):
    assert_same(bi.ActionLog.from_frame(make(COLUMNS)), LOG)
    assert_same(bi.ActionLog.from_actions(make({"arm": ["é", "b", "b"]})["arm"]), LOG)
    counts = bi.ActionLog.from_counts(make({"date": ["2025-01-14", "2025-01-13"], "B": [1, 2], "A": [5, 3]}))
    assert (counts.arms, counts.counts.tolist()) == (("B", "A"), [2, 3, 1, 5])


def test_an_ordered_categorical_keeps_its_order():
    doses, phases = ["low", "medium", "high"], ["pilot", "main", "late"]
    columns = {"batch": ["late", "main", "pilot"], "arm": ["high", "low", "high"]}
    in_pandas = {"batch": pd.CategoricalDtype(phases, True), "arm": pd.CategoricalDtype(doses, True)}
    in_polars = {"batch": pl.Enum(phases), "arm": pl.Enum(doses)}
    for frame in (pd.DataFrame(columns).astype(in_pandas), pl.DataFrame(columns, in_polars)):
        log = bi.ActionLog.from_frame(frame)
        assert (log.arms, log.batch_labels.tolist()) == (("low", "high"), phases)
        assert bi.ActionLog.from_actions(frame["arm"]).arms == ("low", "high")


def test_periods_are_labelled_by_their_first_day():
    weeks = pd.period_range("2025-01-06", periods=2, freq="W")
    log = bi.ActionLog.from_counts(pd.DataFrame({"A": [1, 3], "B": [2, 1]}, weeks))
    assert log.batch_labels.equals(pd.to_datetime(["2025-01-06", "2025-01-13"]))


def test_from_frame_takes_the_readers_options():
    assert bi.ActionLog.from_frame(pd.DataFrame({"arm": [1, -1, 2]}), missing=-1).actions.tolist() == [0, -1, 1]
    totals = pd.DataFrame({"day": [2, 1], "A": ["1.000", "3.000"], "B": [5, 9]})
    log = bi.ActionLog.from_frame(totals, decimal=",", order="file", cumulative=True)
    assert log.counts.tolist() == [1000, 5, 2000, 4]


def test_a_long_file_reads_like_its_table(tmp_path):
    """Past the sizes at which the file is mapped and its columns are only sampled."""
    times = pd.date_range("2025-01-01", periods=1_000_003, freq="s")
    frame = pd.DataFrame({"timestamp": times, "arm": times.second % 3, "note": "é"})
    frame[::-1].to_csv(tmp_path / "log.csv", encoding="cp1252")
    assert (bi.read_log(tmp_path / "log.csv").actions == frame["arm"]).all()


@pytest.mark.parametrize("row", [b"a\n", b"a\r", b'{"arm":1},'], ids=["lines", "old Mac lines", "array"])
def test_too_many_rows_are_refused_before_they_are_in_memory(tmp_path, row):
    piece = gzip.compress(row * 10**6, 1)
    start = gzip.compress(b"[" if b"{" in row else b"arm\n")
    (tmp_path / "log.gz").write_bytes(start + piece * (limits.ROWS // 10**6 + 1))
    tracemalloc.start()
    with pytest.raises(bi.InputError, match="past the limit of 50,000,000 rows"):
        bi.read_log(tmp_path / "log.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < limits.ROWS / 4


def test_parquet_is_measured_before_it_is_parsed_and_bytes_are_limited(tmp_path, monkeypatch):
    FRAME.to_parquet(tmp_path / "log.parquet")
    monkeypatch.setattr(limits, "ROWS", 2)
    monkeypatch.delattr(pd, "read_parquet")
    with pytest.raises(bi.InputError, match="limit of 2 rows"):
        bi.read_log(tmp_path / "log.parquet")
    monkeypatch.setattr(limits, "BYTES", 100)
    with pytest.raises(bi.InputError, match="limit of 100 bytes"):
        bi.read_log(tmp_path / "log.parquet")
