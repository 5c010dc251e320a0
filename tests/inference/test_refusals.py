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
        (PHI, {"evidence": "probabilities"}, "has none"),
        (PHI, {"draws": 10**9}, "past the limit"),
        (PHI, {"seed": -1}, "seed"),
        ("phi", {}, "expected a Learner"),
    ],
)
def test_what_fit_refuses(learner, options, cause):
    with pytest.raises(bi.InputError, match=cause):
        bi.fit(bi.ActionLog.from_actions("abba"), learner, **options)


def test_a_model_past_the_size_limit_is_refused_before_it_is_built():
    log = bi.ActionLog.from_actions(np.arange(100_000) % limits.ARMS)
    with pytest.raises(bi.InputError, match="size limit; give the log in batches"):
        bi.fit(log, PHI)
