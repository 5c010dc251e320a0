"""What platforms publish in place of counts: weights with traffic, and events with timestamps."""

import numpy as np
import pandas as pd
import pytest
from same_log import assert_same

import bayes_ilite as bi

pytestmark = pytest.mark.filterwarnings("error::bayes_ilite.ReadingWarning")

WEIGHTS = [[0.5, 0.5], [0.3125, 0.6875], [0.125, 0.875]]


def daily(header, *rows):
    return "\n".join([header, *(f"2025-01-{13 + day},{row}" for day, row in enumerate(rows))])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (daily("date,p_A,p_B,users", "0.5,0.5,1600", "0.3125,0.6875,1600", "0.125,0.875,1600"), {}),
        (daily("date,p_A,p_B", "0.5,0.5", "0.3125,0.6875", "0.125,0.875"), {"users": 1600}),
        (daily("date,A,B", "50,50", "31.25,68.75", "12.5,87.5"), {"users": 1600}),
        (daily("date,A,B,visitors", "50%,50%,1600", "31.25%,68.75%,1600", "12.5%,87.5%,1600"), {}),
        (daily("date,A %,B %,Total", "50,50,1600", "31.25,68.75,1600", "12.5,87.5,1600"), {}),
        (daily("date,A,B,load", "50,50,1600", "31.25,68.75,1600", "12.5,87.5,1600"), {"columns": {"count": "load"}}),
        (
            "date;p_A;p_B;users\n13.01.2025;0,5;0,5;1.600\n14.01.2025;0,3125;0,6875;1.600\n15.01.2025;0,125;0,875;1.600",
            {},
        ),
        (
            "date,variant,weight,users\n"
            + "".join(f"2025-01-{13 + d},{a},{WEIGHTS[d][a == 'B']},1600\n" for d in range(3) for a in "AB"),
            {},
        ),
    ],
)
def test_weights_and_traffic_give_counts_and_stay_the_evidence(read, text, options):
    log = read(text, **options)
    assert log.arms == ("A", "B")
    np.testing.assert_array_equal(log.probabilities, WEIGHTS)
    assert log.counts.tolist() == [800, 800, 500, 1100, 200, 1400]
    assert "from weights" in repr(log)
    assert_same(read(log.to_frame().to_csv(index=False)), log)


def test_a_blank_weight_may_be_an_arm_that_had_not_joined(read):
    log = read(daily("date,p_A,p_B,p_C,users", "0.5,0.5,,900", "0.2,0.2,0.6,1000"), offered="filled")
    assert log.offered[:, 2].tolist() == [False, True]
    assert log.pulls().tolist() == [[650, 650, 600]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (daily("date,p_A,p_B", "0.5,0.5", "0.3,0.7"), {}, "no pulls; give each batch's traffic with users="),
        (daily("date,p_A,p_B,users", "0.5,0.5,9", "0.3,0.5,9"), {}, "2025-01-14, the weights sum to 0.8, not 1"),
        (daily("date,p_A,p_B,users", "0.5,0.5,9", "-0.3,1.3,9"), {}, "row 3, column 'p_A'.* is not a weight"),
        (daily("date,A,B", "500,510", "300,700"), {"users": 1000}, "the weights sum to 1010, not 100"),
        ("arm\nA\nB\n", {"users": 1000}, "users= is for a table of weights"),
    ],
)
def test_weights_that_make_no_sense_are_refused(read, text, options, message):
    with pytest.raises(bi.InputError, match=message):
        read(text, **options)


EVENTS = pd.DataFrame(
    {
        "timestamp": pd.Timestamp("2025-01-13 09:00") + pd.to_timedelta([5, 59, 60, 200, 230], "min"),
        "arm": list("ABBAB"),
    }
)


@pytest.mark.parametrize(
    "times",
    [
        EVENTS["timestamp"],
        EVENTS["timestamp"].dt.strftime("%d/%m/%Y %H:%M"),
        EVENTS["timestamp"].dt.strftime("%Y-%m-%dT%H:%M:%S+01:00"),
        (EVENTS["timestamp"] - pd.Timestamp(0)) // pd.Timedelta("1ms"),
    ],
)
def test_events_are_batched_by_the_clock(read, times):
    log = read(EVENTS.assign(timestamp=times)[::-1].to_csv(index=False), update_every="1h")
    assert log.actions.tolist() == [0, 1, 1, 0, 1]
    assert log.batch_starts.tolist() == [0, 2, 3, 5]
    assert log.batch_labels.hour.tolist() == [9, 10, 12]
    assert "1 intervals are empty" in repr(log)


def test_counts_are_added_up_to_the_interval(read):
    text = "timestamp,A,B\n2025-01-13 09:00,5,4\n2025-01-13 21:00,3,8\n2025-01-14 09:00,1,9\n"
    assert read(text, update_every="1d").counts.tolist() == [8, 12, 1, 9]


@pytest.mark.parametrize(
    ("table", "interval", "message"),
    [(EVENTS, 60, "a length of time"), (EVENTS, "1M", "a length of time"), (EVENTS[["arm"]], "1h", "time")],
)
def test_an_interval_needs_a_unit_and_timestamps(table, interval, message):
    with pytest.raises(bi.InputError, match=message):
        bi.ActionLog.from_frame(table, update_every=interval)
