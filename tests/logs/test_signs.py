"""The reader cross-examines itself: it doubts a wrong reading, and is quiet about a right one."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from same_log import assert_same

import bayes_ilite as bi

pytestmark = pytest.mark.filterwarnings("error::bayes_ilite.ReadingWarning")


def lines(text):
    """A space ends a row, and D3 is 13 January."""
    return text.replace(" ", "\n").replace("D", "2025-01-1") + "\n"


AB = {"arms": ["A", "B"]}


@pytest.mark.parametrize(
    ("text", "message", "options", "pulls"),
    [
        ("date,A,B,Gesamt D3,5,6,11 D4,3,8,11", "'Gesamt'.*sum of the others.*--arms", AB, [[8, 14]]),
        ("date,test,A,B D3,77,5,6 D4,77,3,8 D5,77,2,9", "'test'.*77 in every row.*--arms", AB, [[10, 23]]),
        ("date,no,A,B D3,1,5,6 D4,2,3,8 D5,3,2,9", "'no'.*only ever grows", AB, [[10, 23]]),
        ("date,A,B,so_far D3,5,6,11 D4,3,8,22 D5,2,9,33", "'so_far'.*only ever grows", AB, [[10, 23]]),
        (
            "date,A_shown,A_won,B_shown,B_won D3,50,6,51,4 D4,30,8,90,3",
            "look like measures",
            {"arms": ["A_shown", "B_shown"]},
            [[80, 141]],
        ),
        ("date,A,B,C D3,33,33,33 D4,30,60,10", "percentages", {"cumulative": False}, [[63, 93, 43]]),
        (
            "date,variant,users D3,A,5 D3,B,6 D4,A,9 D4,B,13 D5,A,11 D5,B,23",
            "running",
            {"cumulative": True},
            [[11, 23]],
        ),
        ("date,variant,hits D3,A,5 D3,B,6 D4,A,3 D4,B,8", "count=hits", {"columns": {"count": "hits"}}, [[8, 14]]),
        ("date,variant,visits D3,A,5 D3,A,6 D4,B,3", "count=visits", {"columns": {"count": None}}, [[2, 1]]),
        ("choice A B A. B", "look alike.*--arms", {"arms": ["A", "A.", "B"]}, [[1, 1, 2]]),
        ("choice 1 2 -1 1 2 1", "missing=-1", {"missing": -1}, [[3, 2]]),
        ("choice 1 2 999 1 2 1", "missing=999", {"missing": "999"}, [[3, 2]]),
        ("worker,choice x,L x,R y,R y,R", "subject=worker", {"columns": {"subject": "worker"}}, [[1, 1], [0, 2]]),
        ("worker,choice x,L x,R y,R y,R", "'episode': None", {"columns": {"episode": None}}, [[1, 3]]),
        (
            "date,test,A,B D3,one,5,6 D4,one,3,8 D5,two,5,6 D6,two,3,9",
            "episode=test",
            {"columns": {"episode": "test"}},
            [[8, 14], [8, 15]],
        ),
        ("sent,arm D5,B D4,B D3,A", "'sent' runs backwards.*time=sent", {"columns": {"time": "sent"}}, [[1, 2]]),
        ("id,arm 4,B 3,B 2,A 1,A", "'id' runs backwards.*--order file", {"order": "file"}, [[2, 2]]),
        ("trial_id,arm 1,A 2,B 3,B 1,A 2,A", "'trial_id' runs backwards", {"order": "file"}, [[3, 2]]),
        (
            "subject,treatment,key 1,x,L 1,x,R 2,y,R 2,y,R",
            "never varies",
            {"columns": {"arm": "key"}},
            [[1, 1], [0, 2]],
        ),
        ("participant,treatment 1,x 2,x 3,y", "one row.*'subject': None", {"columns": {"subject": None}}, [[2, 1]]),
        ("block,choice 1,L 1,R 2,L 2,L 1,R", "not adjacent", {"columns": {"episode": "block"}}, [[1, 2], [2, 0]]),
    ],
)
def test_a_sign_gives_a_warning_that_its_option_settles(read, text, message, options, pulls):
    with pytest.warns(bi.ReadingWarning, match=message) as caught:
        assert "warning: " in repr(read(lines(text)))
    assert caught[0].filename.endswith("conftest.py")
    assert read(lines(text), **options).pulls().tolist() == pulls


@pytest.mark.parametrize(
    ("text", "arms", "pulls"),
    [
        ("date,A,B,visitors D3,5,6,11 D4,3,8,11", "A B", [[8, 14]]),
        ("date,A,B,All D3,5,6,11 D4,3,8,11 Overall,8,14,22", "A B", [[8, 14]]),
        ("date,total_care,fresh,mint D3,5,6,1 D4,3,8,9", "total_care fresh mint", [[8, 14, 10]]),
        ("date,variant,users D3,A,5 D3,B,6 D4,A,3 D4,B,8 Total,A,8 Total,B,14 ,Total,22", "A B", [[8, 14]]),
        ("date,variant,users D3,all,5 D3,few,6 D3,some,4 D4,all,3 D4,few,8", "all few some", [[8, 14, 4]]),
        ("date,users_old,conv_old,users_new,conv_new D3,50,6,55,4 D4,30,8,75,3", "old new", [[80, 130]]),
        ("date,A,B,A%,B% D3,50,150,25,75 D4,30,270,10,90", "A B", [[80, 420]]),
        ("date,5%,10% D3,50,150 D4,30,270", "5% 10%", [[80, 420]]),
        ("date,button,share_button,link D3,5,6,7 D4,3,8,9", "button share_button link", [[8, 14, 16]]),
        ("date,subject,A,B D3,101,5,6 D4,205,3,8 D5,101,4,6 D6,205,3,9", "A B", [[9, 12], [6, 17]]),
        ("date,day,night,evening D3,500,400,300 D4,300,700,100", "day night evening", [[800, 1100, 400]]),
        ("date,block,A,B D3,1,5,6 D4,1,3,8 D5,2,5,6 D6,2,3,9", "A B", [[8, 14], [8, 15]]),
        ("ds,group,exposures,conversions D3,A,50,1 D3,B,60,2 D4,A,30,1 D4,B,80,3", "A B", [[80, 140]]),
        ("date,variation_id,variation_name,users D3,0,A,5 D3,1,B,6 D4,0,A,3 D4,1,B,8", "A B", [[8, 14]]),
        ("subject,treatment,choice 1,x,L 1,x,R 2,y,R 2,y,R", "L R", [[1, 1], [0, 2]]),
        ("subject,trial,choice a,1,L a,2,R Total,3,", "L R", [[1, 1]]),
        ("choice,response L,1 R,0 R,1", "L R", [[1, 2]]),
        (
            "participant_id,trial_id,response,rt,feedback 0,1,1,.5,1 0,0,-1,.6,0 1,0,1,.4,1 1,1,1,.7,0",
            "-1 1",
            [[1, 1], [0, 2]],
        ),
        ("onset,duration,trial_type,response 1.5,1,free,left 4.5,1,free,right", "left right", [[1, 1]]),
        (
            "start.keys,trials.thisN,key_resp.keys,participant,date, space,,,p1,D3_14h30.22.123, "
            ",0,left,p1,D3_14h30.22.123, ,1,right,p1,D3_14h30.22.123, ,2,left,p1,D3_14h30.22.123,",
            "left right",
            [[2, 1]],
        ),
    ],
)
def test_what_has_one_sensible_reading_gets_it_quietly(read, text, arms, pulls):
    log = read(lines(text))
    assert ([str(arm) for arm in log.arms], log.pulls().tolist()) == (arms.split(), pulls)


def test_arms_named_like_units_of_time_are_still_arms():
    assert bi.ActionLog.from_counts({"month": [500, 300], "year": [400, 800]}).arms == ("month", "year")


def test_running_totals_are_undone_for_counts_and_rewards(read):
    text = lines("date,variant,users,conversions D4,A,9,3 D3,A,5,1 D3,B,6,2 D4,B,13,2")
    log = read(text, cumulative=True)
    assert (log.counts.tolist(), log.rewards.tolist()) == ([5, 6, 4, 7], [1, 2, 2, 0])
    with pytest.raises(bi.InputError, match="'A' falls at 2025-01-14"):
        read(text.replace("A,9", "A,4"), cumulative=True)
    with pytest.raises(bi.InputError, match="is for counts"):
        read("arm\na\nb\n", cumulative=True)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("design", [{"episodes": 3}, {"batch_size": 20}, {"batch_size": 100, "counts": True}])
def test_simulated_logs_with_the_usual_extra_columns_stay_quiet(read, design, seed):
    log, rng = (
        bi.simulate(bi.Learner("thompson"), [0, 0.3, 0.6], 600, seed=seed, **design).log,
        np.random.default_rng(seed),
    )
    frame = log.to_frame()
    won = rng.random(len(frame)) < 0.1
    extras = {"study": "pilot", "rt": rng.integers(200, 2000, len(frame)), "won": won, "score": won.cumsum()}
    assert_same(read(frame.assign(**extras).to_csv()), log)
    if log.counts is not None:
        wide = pd.DataFrame(7 * log.counts.reshape(-1, 3), columns=list("ABC")).rename_axis("day")
        assert read(wide.to_csv()).pulls().tolist() == (7 * log.pulls()).tolist()


@pytest.mark.skipif("HORIZON_DATA" not in os.environ, reason="needs the Horizon task's data")
def test_real_choices_stay_quiet():
    assert bi.read_log(Path(os.environ["HORIZON_DATA"], "all_subjects.csv")).episodes["subject"].nunique() == 25
