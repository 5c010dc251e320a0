"""How long the reader takes."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import main

import bayes_ilite as bi

ROWS, REPEATS = 10_000_000, 9


def _tables():
    rng, row = np.random.default_rng(0), np.arange(ROWS)
    arm = pd.Categorical.from_codes(rng.integers(0, 4, ROWS), list("ABCD"))
    yield "log.csv", {"round": row + 1, "arm": arm}
    yield "log.csv.gz", {"round": row + 1, "arm": arm}
    yield "log.csv", {"arm": arm}
    people = {"subject": row // 10_000, "block": row // 100 % 100, "trial": row % 100 + 1}
    yield (
        "log.csv",
        people | {"choice": arm, "reward": rng.normal(size=ROWS).round(3), "rt": rng.integers(200, 2000, ROWS)},
    )
    days = pd.date_range("2025-01-01", periods=100).strftime("%d/%m/%Y")
    yield (
        "log.csv",
        {"date": pd.Categorical.from_codes(row * 100 // ROWS, days), "user_id": rng.permutation(ROWS), "variant": arm},
    )
    yield "log.csv", {"timestamp": pd.date_range("2025-01-01", periods=ROWS, freq="s")[::-1], "variant": arm}


def _seconds(read, path):
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def ten_million_rows():
    """`read_log` against `pandas.read_csv` on the same file: the medians of nine turns each."""
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for name, columns in _tables():
            pd.DataFrame(columns).to_csv(path := Path(folder, name), index=False)
            turns = [[_seconds(read, path) for read in (pd.read_csv, bi.read_log)] for _ in range(REPEATS)]
            theirs, ours = np.median(turns, axis=0)
            results.append(
                {
                    "file": name,
                    "columns": ", ".join(columns),
                    "read_csv": theirs,
                    "read_log": ours,
                    "ratio": ours / theirs,
                }
            )
    return results


if __name__ == "__main__":
    main(ten_million_rows)
