"""What a log keeps of the table that it was read from."""

import numpy as np
import pandas as pd
import pytest

import bayes_ilite as bi

LEARNER = bi.Learner("softmax", learning_rate=0.5)


@pytest.fixture
def trials():
    """In the order of the log. One trial is absent, and one was missed."""
    rng = np.random.default_rng(0)
    table = pd.MultiIndex.from_product([[1, 2], range(1, 9)], names=["block", "trial"]).to_frame(index=False)
    table = table.assign(choice=rng.choice(["L", "R"], 16), outcome=rng.normal(size=16).round(2), rt=rng.random(16))
    table = table.assign(site=np.where(table["block"] == 1, "=front", "back"), gap=7).drop(index=3)
    table.loc[10, ["choice", "outcome"]] = np.nan
    return table


def beliefs_by_hand(trials):
    found = []
    for _, block in trials.groupby("block"):
        values = {"L": 0, "R": 0}
        for arm, reward in zip(block["choice"], block["outcome"], strict=True):
            found.append(values.get(arm, np.nan))
            if arm in values:
                values[arm] += 0.5 * (reward - values[arm])
    return pd.Series(found, trials.index)


def test_regressors_keep_a_shuffled_tables_rows_index_and_names(trials):
    given = trials.assign(expected=beliefs_by_hand(trials)).sample(frac=1, random_state=0)
    given.index = [f"row {k // 2}" for k in range(len(given))]
    log, untouched = bi.ActionLog.from_frame(given), given.copy()
    given["rt"] = 0.0
    found = bi.replay(log, LEARNER).regressors()
    pd.testing.assert_frame_equal(found[untouched.columns], untouched)
    np.testing.assert_allclose(found["belief"], found["expected"])
    assert {"learner_gap", "learner_gap_lower", "probability_upper"} < set(found.columns)


@pytest.mark.parametrize("name", ["log.csv", "log.parquet", "log.xlsx"])
def test_a_files_regressors_merge_with_what_pandas_reads(trials, tmp_path, name):
    kind = name.split(".")[1].replace("xlsx", "excel")
    trials = trials.assign(site=trials["site"].str.strip("="))
    getattr(trials, f"to_{kind}")(tmp_path / name, index=False)
    found, theirs = (
        bi.replay(bi.read_log(tmp_path / name), LEARNER).regressors(),
        getattr(pd, f"read_{kind}")(tmp_path / name),
    )
    assert found.index.equals(theirs.index)
    merged = theirs.merge(found[["block", "trial", "belief"]], validate="one_to_one")
    np.testing.assert_allclose(merged["belief"], beliefs_by_hand(trials))


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (", ", "."), (";", ",")])
def test_a_files_other_columns_keep_their_meaning(tmp_path, separator, decimal):
    rows = ["arm|reward|rt|land|code|seen|version", "a|1|0.5|NA|007|3|1.1", "b|0|NA|SE|010|4|1.10"]
    (tmp_path / "log.csv").write_text("\n".join(rows).replace(".", decimal).replace("|", separator))
    found = bi.replay(bi.read_log(tmp_path / "log.csv"), LEARNER).regressors()
    expected = pd.DataFrame({"rt": [0.5, np.nan], "land": ["NA", "SE"], "code": ["007", "010"], "seen": [3, 4]})
    pd.testing.assert_frame_equal(found[expected.columns], expected)
    assert found["version"].nunique() == 2


def test_a_series_keeps_its_index():
    choices = pd.Series(["a", "b", "a"], pd.date_range("2025-01-01", periods=3), name="pick")
    found = bi.replay(bi.ActionLog.from_actions(choices, rewards=[2, 0, 0]), LEARNER).regressors()
    pd.testing.assert_series_equal(found["pick"], choices)
    assert found["prediction_error"].tolist() == [2, 0, -1]


def test_counts_have_regressors_if_each_row_is_one_arms():
    long = pd.DataFrame({"batch": [2, 2, 1, 1], "arm": list("abab"), "count": [4, 0, 1, 2], "reward": [8, 0, 2, 4]})
    found = bi.replay(bi.ActionLog.from_frame(long), LEARNER).regressors()
    np.testing.assert_allclose(found[["belief", "prediction_error"]], [[1, 1], [1.5, np.nan], [0, 2], [0, 2]])
    wide = bi.ActionLog.from_counts({"a": [1, 4], "b": [2, 0]}, rewards={"b": [4, None], "a": [2, 8]})
    np.testing.assert_array_equal(wide.rewards, [2, 4, 8, np.nan])
    with pytest.raises(bi.InputError, match="none has a chosen arm"):
        bi.replay(wide, LEARNER).regressors()
    with pytest.raises(bi.InputError, match="rewards needs the counts' 2 rows"):
        bi.ActionLog.from_counts({"a": [1, 4], "b": [2, 0]}, rewards={"a": [2, 8], "c": [1, 1]})


def test_the_other_columns_come_back_in_the_logs_order(trials):
    log = bi.ActionLog.from_frame(trials.sample(frac=1, random_state=0))
    found = log.to_frame(others=True)
    pd.testing.assert_series_equal(found["rt"].drop(index=3), trials["rt"], check_index=False)
    assert list(found.columns) == [*log.to_frame().columns, "rt", "site", "gap"]


@pytest.mark.parametrize(
    ("site", "by", "cause"),
    [
        ("a", "place", "names no column of the log; they are 'block'"),
        (["a"] * 14 + ["b"], "site", "changes within episode 2"),
        (["a"] * 7 + [None] * 8, "site", "empty throughout episode 2"),
        (["a"] * 7 + ["A"] * 8, "site", "differ only by case"),
    ],
)
def test_a_column_that_is_no_condition_is_refused(trials, site, by, cause):
    with pytest.raises(bi.InputError, match=cause):
        bi.fit(bi.ActionLog.from_frame(trials.assign(site=site)), bi.Learner("phi", lapse=bi.Unknown(0.1, 3, by=by)))
