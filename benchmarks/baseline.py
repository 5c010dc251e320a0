"""The obvious model, as one would write it oneself: a latent a round, a vectorised κ solve, default NUTS.

Each function returns (chain, draw, arm) draws of the last round's gaps, for N(0, 1) priors and unit noise.
"""

import numpy as np
from scipy import special

# Enough to start Newton's method, which then takes two steps.
_BISECTIONS = 12


def _design(actions, arms):
    pulled = np.eye(arms)[actions]
    before = pulled.cumsum(axis=0) - pulled
    # Each reward moves the pulled arm's mean by the root of the variance that it removes.
    return pulled * np.sqrt(1 / (1 + before) - 1 / (2 + before)), 1 / np.sqrt(1 + before)


def _cdf(link, x, xp, erfc):
    return erfc(-x / np.sqrt(2)) / 2 if link == "phi" else xp.exp(-((xp.sqrt(x * x + 4) - x) ** 2) / 8)


def _even(link, arms):
    u = np.sqrt(2 * np.log(arms))
    return special.ndtri(1 / arms) if link == "phi" else 1 / u - u


def _gaps(innovations, moves, actions):
    final = innovations[..., :-1] @ moves[:-1]
    return final[..., [np.bincount(actions).argmax()]] - final


def numpyro_gaps(actions, arms, link, draws, tune, seed):
    import numpyro

    numpyro.set_host_device_count(2)
    numpyro.enable_x64()
    import jax
    import jax.numpy as jnp
    from jax.scipy.special import erfc, log_ndtr

    moves, sd = _design(actions, arms)

    def surplus(kappa, mean):
        return _cdf(link, (mean - kappa[:, None]) / sd, jnp, erfc).sum(axis=1) - 1

    def newton(kappa, mean):
        value, slope = jax.jvp(lambda k: surplus(k, mean), (kappa,), (jnp.ones_like(kappa),))
        return kappa - value / jnp.minimum(jax.lax.stop_gradient(slope), -1e-300)

    def solve(mean):
        def halve(_, bracket):
            middle = (bracket[0] + bracket[1]) / 2
            above = surplus(middle, mean) > 0
            return jnp.where(above, middle, bracket[0]), jnp.where(above, bracket[1], middle)

        edges = mean - sd * _even(link, arms)
        low, high = jax.lax.fori_loop(0, _BISECTIONS, halve, (edges.min(axis=1), edges.max(axis=1)))
        return jnp.clip(newton((low + high) / 2, mean), low, high)

    def model():
        steps = moves * numpyro.sample("innovation", numpyro.distributions.Normal().expand([len(actions)]))[:, None]
        mean = jnp.cumsum(steps, axis=0) - steps
        # A Newton step from the root carries the implicit gradient.
        kappa = newton(solve(jax.lax.stop_gradient(mean)), mean)
        z = ((mean - kappa[:, None]) / sd)[np.arange(len(actions)), actions]
        numpyro.factor("actions", (log_ndtr(z) if link == "phi" else -((jnp.sqrt(z * z + 4) - z) ** 2) / 8).sum())

    kernel = numpyro.infer.NUTS(model, init_strategy=numpyro.infer.init_to_median)
    mcmc = numpyro.infer.MCMC(kernel, num_warmup=tune, num_samples=draws, num_chains=2, progress_bar=False)
    mcmc.run(jax.random.key(seed))
    return _gaps(np.asarray(mcmc.get_samples(group_by_chain=True)["innovation"]), moves, actions)


def pymc_gaps(actions, arms, link, draws, tune, seed):
    import pymc as pm
    import pytensor
    import pytensor.tensor as pt
    from pytensor.gradient import disconnected_grad

    moves, sd = _design(actions, arms)

    def surplus(kappa, mean):
        return _cdf(link, (mean - kappa[:, None]) / sd, pt, pt.erfc).sum(axis=1) - 1

    def newton(kappa, mean):
        value = surplus(kappa, mean)
        return kappa - value / pt.minimum(disconnected_grad(pytensor.grad(value.sum(), kappa)), -1e-300)

    def halve(low, high, mean):
        above = surplus((low + high) / 2, mean) > 0
        return pt.where(above, (low + high) / 2, low), pt.where(above, high, (low + high) / 2)

    with pm.Model():
        steps = moves * pm.Normal("innovation", shape=len(actions))[:, None]
        mean = pt.cumsum(steps, axis=0) - steps
        edges = mean - sd * _even(link, arms)
        (low, high), _ = pytensor.scan(
            halve, outputs_info=[edges.min(axis=1), edges.max(axis=1)], non_sequences=[mean], n_steps=_BISECTIONS
        )
        kappa = disconnected_grad(pt.clip(newton((low[-1] + high[-1]) / 2, mean), low[-1], high[-1]))
        kappa = newton(kappa, mean)
        z = ((mean - kappa[:, None]) / sd)[np.arange(len(actions)), actions]
        pm.Potential(
            "actions", pm.logcdf(pm.Normal.dist(), z) if link == "phi" else -((pt.sqrt(z * z + 4) - z) ** 2) / 8
        )
        idata = pm.sample(
            draws, tune=tune, chains=2, cores=2, random_seed=seed, progressbar=False, compute_convergence_checks=False
        )
    return _gaps(idata.posterior["innovation"].to_numpy(), moves, actions)
