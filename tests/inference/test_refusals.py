"""What `fit` refuses."""

import numpy as np
import pytest

import bayes_ilite as bi
from bayes_ilite import limits

PHI = bi.Learner("phi")


@pytest.mark.parametrize(
    ("learner", "options", "cause"),
    [
        (bi.Learner("exploration"), {}, "half and half"),
        (bi.Learner("thompson", prior_covariance=np.eye(2)), {}, "'thompson' with prior_covariance"),
        (bi.Learner("phi", warmup=10), {}, "no free choice"),
        (bi.Learner("phi", allocation="rounded"), {}, "needs batches"),
        (bi.Learner("phi", delay=3), {}, "no evidence.*delay=3"),
        (bi.Learner("unknown", delay=9), {}, "no evidence.*delay=9"),
        (PHI, {"evidence": "probabilities"}, "has none"),
        (PHI, {"draws": 10**9}, "past the limit"),
        (PHI, {"seed": -1}, "seed"),
        ("phi", {}, "expected a Learner"),
        (bi.Learner("ucb"), {"evidence": "probabilities"}, "only which arm led"),
        (bi.Learner("unknown"), {"evidence": "probabilities"}, "needs evidence='actions'"),
        (bi.Elimination(), {}, "only be simulated"),
        ([], {}, "empty"),
        ([PHI, bi.Learner("psi", delay=1)], {}, "differ in 'delay'"),
    ],
)
def test_what_fit_refuses(learner, options, cause):
    with pytest.raises(bi.InputError, match=cause):
        bi.fit(bi.ActionLog.from_actions("abba"), learner, **options)


@pytest.mark.parametrize(
    ("actions", "batch_size", "cause"),
    [("aab", 1, "round 2 returns to arm a while arm b is untried"), ("abab", 2, "go to several arms at round 3")],
)
def test_a_log_that_the_learner_could_not_have_made_is_refused(actions, batch_size, cause):
    with pytest.raises(bi.InputError, match=cause):
        bi.fit(bi.ActionLog.from_actions(actions, batch_size=batch_size), bi.UCB())


@pytest.mark.parametrize("options", [{}, {"evidence": "probabilities"}])
def test_a_log_of_one_batch_is_refused(options):
    log = bi.ActionLog.from_actions("abba", batch_size=4, probabilities=np.full((4, 2), 0.5))
    with pytest.raises(bi.InputError, match=r"no evidence.*single batch"):
        bi.fit(log, PHI, **options)


def test_a_model_past_the_size_limit_is_refused_before_it_is_built():
    log = bi.ActionLog.from_actions(np.arange(100_000) % limits.ARMS)
    with pytest.raises(bi.InputError, match="size limit; give the log in batches"):
        bi.fit(log, PHI)
