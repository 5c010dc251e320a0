"""The Bayesian inversion: the model, its fast sampler and the Fit."""
