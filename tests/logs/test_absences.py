"""Round numbers that show that pulls are missing."""

import numpy as np
import pandas as pd
import pytest

import bayes_ilite as bi
from bayes_ilite.cli.main import main

PHI = bi.Learner("phi")
RNG = np.random.default_rng(0)


def table(rounds, **columns):
    return pd.DataFrame({"round": rounds, "arm": np.arange(len(rounds)) % 3, "reward": 0.0, **columns})


def sample(share, size=2000):
    return np.append(1, 2 + np.flatnonzero(RNG.random(size) < share))


MISSING = {
    "late": (table(np.arange(501, 801)), "start at 501"),
    "late, in strides": (table(np.arange(5010, 6000, 10)), "start at 5,010"),
    "a tenth": (table(sample(0.1)), "sparse and irregular, with rows for only (9|10|11)"),
    "a half": (table(sample(0.5)), "sparse and irregular"),
    "a hole": (table(np.r_[1:1000, 1200:3000]), "skip the 200 before round 1,200"),
    "one subject late": (table(np.r_[1:101, 51:151], subject=np.repeat(["a", "b"], 100)), "start at 51"),
    "a later subject": (table(np.r_[1:101, 501:601], subject=np.repeat(["a", "b"], 100)), "start at 501"),
    "a sample in batches": (table(rounds := sample(0.1), batch=rounds // 200), "sparse and irregular"),
}
WHOLE = {
    "from 0": table(np.arange(300)),
    "a few skipped": table(np.setdiff1d(np.arange(1, 101), [1, 2, 17, 40, 41, 42, 90])),
    "a stride": table(np.arange(10, 3000, 10)),
    "a stride with a skip": table(np.setdiff1d(np.arange(0, 300, 2), [50])),
    "one counter for all subjects": table(np.arange(1, 201), subject=np.repeat(["a", "b"], 100)),
    "blocks left out": table(np.r_[1:21, 61:81, 141:161], block=np.repeat([1, 4, 8], 20)),
    "interleaved episodes": table(np.arange(1, 401), episode=RNG.integers(3, size=400)),
}


@pytest.mark.parametrize(("frame", "cause"), MISSING.values(), ids=MISSING)
def test_such_a_log_is_read_but_not_inverted_unless_the_user_vouches_for_it(frame, cause):
    log = bi.ActionLog.from_frame(frame)
    assert "pulls seem to be missing" in repr(log)
    for invert in (bi.fit, bi.ilite, bi.build_model, bi.replay, lambda log, _: bi.fit(log, bi.Learner("unknown"))):
        with pytest.raises(bi.InputError, match=f"{cause}.*absent='missed'"):
            invert(log, PHI)
    vouched = bi.ActionLog.from_frame(frame, absent="missed")
    assert len(bi.ilite(vouched, PHI).gaps()) >= 3 * len(frame)


@pytest.mark.filterwarnings("ignore::bayes_ilite.ReadingWarning")
@pytest.mark.parametrize("frame", WHOLE.values(), ids=WHOLE)
def test_a_whole_log_needs_no_option(frame):
    log, vouched = (bi.ActionLog.from_frame(frame, absent=absent) for absent in (None, "missed"))
    pd.testing.assert_frame_equal(bi.ilite(log, PHI).gaps(), bi.ilite(vouched, PHI).gaps())


def test_the_command_names_its_flag(tmp_path, capsys):
    MISSING["late"][0].to_csv(tmp_path / "log.csv", index=False)
    line = ["ilite", str(tmp_path / "log.csv"), "--policy", "phi", "--out", str(tmp_path)]
    assert main(line) == 2
    assert "--absent missed" in capsys.readouterr().err
    assert main([*line, "--absent", "missed"]) == 0
    assert main([*line, "--absent", "lost", "--overwrite"]) == 2
