"""Dates in any form and rows in any order give the right order, or a message."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_ilite as bi

pytestmark = pytest.mark.filterwarnings("error::bayes_ilite.ReadingWarning")

SEEDED = settings(derandomize=True, max_examples=150, deadline=None, database=None)
PLAIN = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d %b %Y",
    "%B %d, %Y",
    "%A %d %B %Y",
    "%Y-%m-%dT%H:%M:%S+02:00",
    "%a %b %d %H:%M:%S %Y",
]
DAY_FIRST = ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%y", "%a %d/%m/%Y", "%d/%m/%Y %H:%M", "%d%m%Y"]
MONTH_FIRST = ["%m/%d/%Y", "%m/%d/%y", "%m/%d/%Y %I:%M %p"]
OTHERS = ["%y-%m-%d", "%d-%b-%y", "%Y%m%d"]
PARTIAL = ["%d/%m", "%m/%d", "%d.%m", "%d.%m.", "%b %d", "%d %B"]

DAYS = st.builds(
    lambda first, length, step: pd.Timestamp("2023-01-01") + pd.to_timedelta(first + step * np.arange(length), "D"),
    st.integers(0, 1000),
    st.integers(3, 20),
    st.sampled_from([1, 2, 7]),
)
ORDERS = st.sampled_from(["in order", "newest first", "shuffled", "sorted as text"])


def table(labels, order, long, header="date"):
    """Arm A's count falls by one each batch."""
    frame = pd.DataFrame({header: labels, "A": 90 - np.arange(len(labels)), "B": 40})
    frame = frame.melt(header, var_name="variant", value_name="users") if long else frame
    return {
        "in order": frame,
        "newest first": frame[::-1],
        "shuffled": frame.sample(frac=1, random_state=len(labels)),
        "sorted as text": frame.sort_values(header, kind="stable"),
    }[order]


def in_order(log):
    return (np.diff(log.counts[log.actions == 0]) == -1).all()


def with_messages(frame):
    with warnings.catch_warnings(action="ignore", category=bi.ReadingWarning):
        try:
            log = bi.ActionLog.from_frame(frame)
        except bi.InputError as error:
            return None, str(error)
    return log, " ".join(log.doubts)


@SEEDED
@given(days=DAYS, form=st.sampled_from(PLAIN + DAY_FIRST + MONTH_FIRST), order=ORDERS, long=st.booleans())
def test_full_dates_are_read_in_any_row_order(days, form, order, long):
    dayfirst = None if form in PLAIN else form in DAY_FIRST
    log = bi.ActionLog.from_frame(table(days.strftime(form), order, long), dayfirst=dayfirst)
    assert log.batch_labels.tolist() == days.tolist()
    assert in_order(log)


@SEEDED
@given(days=DAYS, form=st.sampled_from(DAY_FIRST + MONTH_FIRST + OTHERS), order=ORDERS, long=st.booleans())
def test_without_an_option_full_dates_are_right_or_asked_about(days, form, order, long):
    log, message = with_messages(table(days.strftime(form), order, long))
    assert "--dayfirst" in message if log is None else in_order(log) and not message


@SEEDED
@given(days=DAYS, form=st.sampled_from(PARTIAL), order=ORDERS, long=st.booleans())
def test_partial_dates_keep_a_consistent_order_and_otherwise_ask(days, form, order, long):
    log, message = with_messages(table(days.strftime(form), order, long))
    assert (in_order(log) and not message) if order == "in order" else (in_order(log) or "--order file" in message)


@SEEDED
@given(
    unit=st.sampled_from([("week", 52, 1), ("day", 30, 1), ("month", 12, 1), ("hour", 24, 0)]),
    first=st.integers(0, 60),
    length=st.integers(3, 5),
    order=ORDERS,
    long=st.booleans(),
)
def test_numbers_that_wrap_keep_a_consistent_order_and_otherwise_ask(unit, first, length, order, long):
    header, period, least = unit
    numbers = (first + np.arange(length)) % period + least
    log, message = with_messages(table(numbers, order, long, header))
    assert (in_order(log) and not message) if order == "in order" else (in_order(log) or "--order file" in message)


@SEEDED
@given(seconds=st.lists(st.integers(0, 30), min_size=4, max_size=30), seed=st.integers(0, 99))
def test_timestamps_order_the_rounds_with_ties(tmp_path_factory, seconds, seed):
    times = pd.Timestamp("2025-01-13") + pd.to_timedelta([-1, *sorted(seconds)], "s")
    frame = pd.DataFrame({"timestamp": times.astype(str), "arm": [f"arm{k}" for k in range(len(times))]})
    for rows in (frame, frame[::-1], frame[["arm"]].set_axis(times)[::-1]):
        assert bi.ActionLog.from_frame(rows).actions.tolist() == list(range(len(times)))
    for written in (
        times.as_unit("ms").asi8,
        times.strftime("%Y-%m-%dT%H:%M:%SZ"),
        times.strftime("%d/%m/%Y %H:%M:%S"),
    ):
        path = tmp_path_factory.getbasetemp() / "events.csv"
        frame.assign(timestamp=written)[::-1].to_csv(path, index=False)
        assert bi.read_log(path).actions.tolist() == list(range(len(times)))
    shuffled = bi.ActionLog.from_frame(frame.sample(frac=1, random_state=seed))
    assert times[shuffled.actions].is_monotonic_increasing


@pytest.mark.parametrize(
    "text",
    [
        "batch,A,B\nQ1 2025,1,9\nQ4 2024,2,9\n",
        "week,A,B\nW52,2,9\nW1,1,9\n",
        "time,A,B\n23:00,2,9\n00:00,1,9\n",
        "day,A,B\nSun,2,9\nMon,1,9\n",
        "year,month,day,A,B\n2025,1,1,1,9\n2024,12,31,2,9\n",
        "date,time,A,B\n2025-01-13,22:00,1,9\n2025-01-13,9:00,2,9\n",
        "date,A,B\n2025-10-26T02:30+01:00,1,9\n2025-10-26T02:30+02:00,2,9\n",
        "date,A,B\n1/13/2025 1 PM,1,9\n1/13/2025 12:05 AM,2,9\n",
    ],
)
def test_other_ways_to_write_a_batch(read, text):
    log = read(text)
    assert log.counts.tolist() == [2, 9, 1, 9]
    assert log.batch_labels.is_unique


def test_order_file_takes_the_rows_as_they_stand(read):
    assert read("date,A,B\n02/01/2025,1,9\n01/01/2025,2,9\n", order="file").counts.tolist() == [1, 9, 2, 9]
    assert read("day,arm\nMon,a\nTue,b\nMon,b\n", order="file").n_batches == 3
    again = read("trial,arm\n1,a\n2,b\n1,b\n", order="file")
    assert (again.actions.tolist(), again.rounds.tolist()) == ([0, 1, 1], [1, 2, 3])
    assert read("timestamp,arm\n2025-01-02,b\n2025-01-01,a\n", order="file").actions.tolist() == [1, 0]


def test_a_response_time_does_not_order_the_rounds(read):
    assert read("time,choice\n812,A\n455,B\n630,B\n1200,A\n").actions.tolist() == [0, 1, 1, 0]


def test_a_part_may_be_several_columns(read):
    log = read("day,trial,choice\n2,1,R\n1,2,L\n1,1,R\n", columns={"round": ["day", "trial"]})
    assert (log.actions.tolist(), log.n_batches) == ([1, 0, 1], 3)
    log = read("phase,block,choice\nb,1,L\nb,1,R\na,1,R\na,1,R\n", columns={"episode": "phase+block"})
    assert log.episodes["episode"].tolist() == ["phase a, block 1", "phase b, block 1"]
    assert log.pulls().tolist() == [[0, 2], [1, 1]]
