"""Small made-up files in the shapes that real exports have, each with its right result."""

from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest

import bayes_ilite as bi
from bayes_ilite.logs.steps import find_steps

pytestmark = pytest.mark.filterwarnings("error::bayes_ilite.ReadingWarning")

INPUTS = Path(__file__).parent / "inputs"
FALLING = [500, 300, 100, 50]

# The batches, and each arm's counts in them.
COUNTS = {
    "dates-day-month.csv": ("30/01|31/01|01/02|02/02", {"A": FALLING, "B": [500, 700, 900, 950]}),
    "dates-day-dot-month.csv": ("30.01|31.01|01.02|02.02", {"A": FALLING, "B": [500, 700, 900, 950]}),
    "dates-two-digit-year.csv": ("2025-01-30|2025-01-31|2025-02-01", {"A": FALLING[:3], "B": [500, 700, 900]}),
    "dates-with-weekday.csv": ("2024-02-05|2024-02-06|2024-02-13", {"A": FALLING[:3], "B": [500, 700, 900]}),
    "weeks-over-new-year.csv": ("51|52|1|2", {"A": FALLING, "B": [500, 700, 900, 950]}),
    "year-and-week.csv": (
        "year 2024, week 51|year 2024, week 52|year 2025, week 1|year 2025, week 2",
        {"A": FALLING, "B": [500, 700, 900, 950]},
    ),
    "date-and-hour.csv": (
        "2025-01-13 09:00:00|2025-01-13 10:00:00|2025-01-14 09:00:00",
        {"A": [50, 40, 20], "B": [60, 70, 90]},
    ),
    "dates-with-zone.csv": ("2025-03-29|2025-03-30|2025-03-31", {"A": [5, 4, 3], "B": [6, 7, 8]}),
    "counts-by-timestamp.csv": ("2025-01-13 09:00:00|2025-01-13 10:00:00", {"A": [5, 4], "B": [6, 7]}),
    "date-and-weekday.csv": ("2025-01-13|2025-01-14", {"A": [500, 300], "B": [500, 700]}),
    "batch-named-marketing.csv": ("pilot|marketing", {"A": [500, 300], "B": [500, 700]}),
    "total-column.csv": ("2025-01-13|2025-01-14|2025-01-15", {"A": FALLING[:3], "B": [500, 700, 900]}),
    "total-rows.csv": ("2025-01-13|2025-01-14", {"A": [5, 3], "B": [6, 8]}),
    "total-last-row.xlsx": (
        "2025-01-10|2025-01-11|2025-01-12|2025-01-13",
        {"control": [5012, 3120, 2500, 950], "red button": [4988, 6880, 7500, 12600]},
    ),
    "visitors-and-conversions.csv": ("2025-01-13|2025-01-14", {"A": [500, 300], "B": [500, 700]}),
    "exposures.csv": ("2025-01-01|2025-01-02|2025-01-03", {"A": FALLING[:3], "B": [500, 700, 900]}),
    "arm-named-block.csv": (
        "2025-01-13|2025-01-14|2025-01-15",
        {"allow": FALLING[:3], "block": [500, 600, 900], "warn": [400, 100, 50]},
    ),
}
# Each episode's choices.
CHOICES = {
    "newest-first.csv": [["A", "B", "B", "B"]],
    "labels-1-and-1.0.csv": [[1, 2, 1], [1, None, 2]],
    "one-column-missed-round.csv": [[1, 2, None, 1]],
    "subject-id.txt": [[1, 2, 1], [2, 2, 1]],
    "blocks-in-visits.csv": [["L", "R"], ["L", "L"], ["R", "R"], ["R", "L"]],
    "array.json": [["A", "B"]],
    "zipped.zip": [["A", "B"]],
}
# The message, the option that it names, and the pulls of each episode with that option.
MESSAGES = {
    "cumulative.csv": ("running totals.*--cumulative", {"cumulative": True}, [[970, 4030]]),
    "percentages.csv": ("percentages.*--no-cumulative", {"cumulative": False}, [[92, 208]]),
    "thousands-in-tabs.tsv": ("thousands.*--decimal ,", {"decimal": ","}, [[8000, 10000]]),
    "null-labels.csv": ("missed round.*'#N/A', 'NULL'", {"missing": ["NULL", "#N/A"]}, [[1, 1]]),
    "trials-run-on.csv": ("reset at each 'block'.*runs on.*'episode': None", {"columns": {"episode": None}}, [[1, 5]]),
    "treatment-is-a-condition.csv": (
        "'treatment' never varies.*arm=response",
        {"columns": {"arm": "response"}},
        [[1, 1], [0, 2]],
    ),
    "trials-restart-each-day.csv": ("--column episode=day", {"columns": {"episode": "day"}}, [[1, 2], [1, 2]]),
}


def test_every_file_has_its_result():
    assert sorted([*COUNTS, *CHOICES, *MESSAGES]) == sorted(path.name for path in INPUTS.iterdir())


@pytest.mark.parametrize("name", COUNTS)
def test_counts(name):
    log, (batches, counts) = bi.read_log(INPUTS / name), COUNTS[name]
    assert [str(label).removesuffix(" 00:00:00") for label in log.batch_labels] == batches.split("|")
    assert log.to_frame().groupby("arm")["count"].agg(list).to_dict() == counts
    assert log.n_episodes == 1
    assert ("left out" in repr(log)) == name.startswith("total")


@pytest.mark.parametrize("name", CHOICES)
def test_choices(name):
    log = bi.read_log(INPUTS / name)
    choices, firsts = [[*log.arms, None][action] for action in log.actions], log.episode_starts
    assert [choices[first:last] for first, last in pairwise(firsts)] == CHOICES[name]


@pytest.mark.parametrize("name", MESSAGES)
def test_messages_name_the_option_that_settles_them(name):
    message, options, pulls = MESSAGES[name]
    with pytest.raises((bi.ReadingWarning, bi.InputError), match=f"{name}.*{message}"):
        bi.read_log(INPUTS / name)
    assert bi.read_log(INPUTS / name, **options).pulls().tolist() == pulls


@pytest.mark.parametrize(
    ("name", "asked", "date"),
    [
        ("dates-with-zone.csv", "2025-03-30", "2025-03-30"),
        ("dates-with-zone.csv", "2025-03-31T00:00:00+02:00", "2025-03-31"),
        ("dates-with-weekday.csv", "06/02/2024", "2024-02-06"),
        ("dates-with-weekday.csv", "2024-02-05", "2024-02-05"),
        ("dates-two-digit-year.csv", "25-02-01", "2025-02-01"),
    ],
)
def test_rounds_reads_dates_as_the_log_did(name, asked, date):
    log = bi.read_log(INPUTS / name)
    assert log.batch_labels[find_steps(log, asked)].tolist() == [pd.Timestamp(date)]


def test_a_date_that_could_be_either_of_two_batches_is_refused():
    log = bi.ActionLog.from_counts(pd.DataFrame({"date": ["2025-01-02", "2025-02-01"], "A": [5, 3], "B": [6, 9]}))
    with pytest.raises(bi.InputError, match="could be 2025-01-02 or 2025-02-01"):
        find_steps(log, "01/02/2025")
    with pytest.raises(bi.InputError, match="no batch soon"):
        find_steps(log, "soon")
