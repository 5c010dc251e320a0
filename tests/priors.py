"""Learners with nothing left for a fit to infer, in a world like their prior. They are quick to fit."""

import math

import bayes_ilite as bi


def with_priors(policy, **fields):
    """A Gaussian prior has variance 1 unless it is given."""
    if fields.get("rewards") == "bernoulli":
        return bi.Learner(policy, **fields)
    prior = {} if "prior_covariance" in fields else {"prior_variance": 1.0}
    has_prior = fields.get("prior_variance") is not math.inf
    return bi.Learner(policy, **prior | {"world_variance": "prior" if has_prior else 1.0} | fields)
