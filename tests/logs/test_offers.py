"""Every way to say which arms were on offer gives the same log."""

import io

import numpy as np
import pandas as pd
import pytest
from same_log import assert_same

import bayes_ilite as bi

pytestmark = pytest.mark.filterwarnings("error::bayes_ilite.ReadingWarning")

DAYS = ["2025-01-13", "2025-01-14", "2025-01-15", "2025-01-16"]
COUNTS = pd.DataFrame({"date": DAYS, "A": [510, 400, 150, 0], "B": [490, 600, 250, 700], "C": [0, 0, 600, 300]})
MARKS = np.array([[1, 1, 0], [1, 1, 0], [1, 1, 1], [0, 1, 1]], dtype=bool)
BLANKS = "date,A,B,C\n2025-01-13,510,490,\n2025-01-14,400,600,\n2025-01-15,150,250,600\n2025-01-16,,700,300\n"
LONG = COUNTS.melt("date", var_name="variant", value_name="users").assign(offered=MARKS.T.ravel())
ROUNDS = pd.DataFrame({"arm": list("ABABCCB"), "time": [f"{DAYS[row // 2]} 1{row}:00" for row in range(7)]})


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (COUNTS.to_csv(index=False), {"offered": {"C": ("2025-01-15", None), "A": (None, pd.Timestamp(DAYS[2]))}}),
        (COUNTS.to_csv(index=False), {"offered": {"C": [DAYS[2:]], "A": [DAYS[:2], (DAYS[2], DAYS[2])]}}),
        (COUNTS[::-1].to_csv(index=False), {"offered": MARKS[::-1]}),
        (COUNTS.to_csv(index=False), {"offered": pd.DataFrame({"C": MARKS[:, 2], "A": MARKS[:, 0]})}),
        (COUNTS.assign(offered_C=[0, 0, 1, 1], offered_A=["yes", "yes", "yes", "no"]).to_csv(index=False), {}),
        (
            COUNTS.assign(live=MARKS[:, 2], offered_A=MARKS[:, 0]).to_csv(index=False),
            {"columns": {"offered_C": "live"}},
        ),
        (BLANKS, {"offered": "filled"}),
        (BLANKS + "Total,1060,2040,900\n", {"offered": "filled"}),
        (BLANKS, {"offered": MARKS}),
        (LONG.to_csv(index=False), {}),
        (LONG[LONG["offered"]].drop(columns="offered").to_csv(index=False), {"offered": "filled"}),
    ],
)
def test_counts_say_when_arms_were_on_offer(read, text, options):
    log = read(text, **options)
    assert log.arms == ("A", "B", "C")
    np.testing.assert_array_equal(log.offered, MARKS)
    np.testing.assert_array_equal(log.layout.step_counts(log.counts), COUNTS[list("ABC")])
    assert "not always on offer (batches in which they were): A (3), C (2)" in repr(log)
    assert_same(read(log.to_frame().to_csv(index=False)), log)


@pytest.mark.parametrize(
    "offered", [{"C": (5, None), "A": (None, 6)}, {"C": (DAYS[2], None), "A": (None, DAYS[2])}, MARKS.repeat(2, 0)[:7]]
)
def test_rounds_say_when_arms_were_on_offer(offered):
    log = bi.ActionLog.from_frame(ROUNDS, offered=offered)
    np.testing.assert_array_equal(log.offered, MARKS.repeat(2, axis=0)[:7])
    assert_same(bi.ActionLog.from_frame(log.to_frame()), log)
    assert_same(bi.ActionLog.from_actions(ROUNDS["arm"], offered=log.offered), log)


def test_a_span_reads_dates_as_the_log_does(read):
    log = read("date;A;B\n01.02.2025;9;0\n02.02.2025;5;4\n13.02.2025;2;7\n", offered={"B": ("02.02.2025", None)})
    assert log.offered[:, 1].tolist() == [False, True, True]


def test_running_totals_stand_still_while_an_arm_is_away(read):
    totals = pd.read_csv(io.StringIO(BLANKS), index_col="date").cumsum()
    assert_same(read(totals.to_csv(), offered="filled", cumulative=True), read(BLANKS, offered="filled"))


def test_arms_that_are_always_on_offer_make_an_ordinary_log():
    assert bi.ActionLog.from_counts(COUNTS, offered=np.ones((4, 3))).offered is None


@pytest.mark.parametrize(
    ("text", "offered", "message"),
    [
        (BLANKS, None, r"row 5, column 'A'.*not on offer, pass offered='filled'.*write 0"),
        (BLANKS, {"C": (DAYS[2], None)}, "'A' has no number at batch 2025-01-16, where it is on offer"),
        (BLANKS, {"C": (DAYS[3], None), "A": (None, DAYS[2])}, "'C' is chosen at batch 2025-01-15, where it is not"),
        (BLANKS, {"D": (DAYS[2], None)}, "'D'.*'A', 'B'"),
        (BLANKS, {"C": ("2026-01-15", None)}, "the log runs from 2025-01-13 to 2025-01-16"),
        (BLANKS, {"C": (3, None)}, "needs dates"),
        (BLANKS, {"C": DAYS[2]}, r"needs \(first, last\)"),
        (BLANKS, MARKS[:3], "has 3 rows"),
        (BLANKS, MARKS[:, :2], "has 2 columns"),
        (BLANKS, MARKS * 2, "True and False"),
        ("arm\nA\nB\n", "filled", "is for counts"),
    ],
)
def test_an_offer_that_contradicts_the_log_is_refused(read, text, offered, message):
    with pytest.raises(bi.InputError, match=message):
        read(text, offered=offered)
