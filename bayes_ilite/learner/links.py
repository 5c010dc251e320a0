"""The link v of v-LITE sampling, and the quantities the paper derives from it."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayes_ilite import limits
from bayes_ilite.errors import InputError, require_whole
from bayes_ilite.learner.kernels import kappa
from bayes_ilite.learner.kernels.link_functions import TABLE_STEP, LinkTable
from bayes_ilite.learner.link_names import LINK_NAMES, is_link_name, student_degrees


@dataclass(frozen=True, eq=False)
class Link:
    """A continuous, strictly increasing CDF v. Make one with `link`."""

    name: str
    distribution: Any = field(default=None, repr=False)

    def cdf(self, x: ArrayLike) -> np.ndarray:
        """v(x)."""
        return np.exp(self._log_cdf(x)[0])

    def inverse(self, q: ArrayLike) -> np.ndarray:
        """v⁻¹(q)."""
        if self.name == "phi":
            return special.ndtri(q)
        if self.name == "psi":
            with np.errstate(divide="ignore"):
                return _psi_quantile(np.log(q))
        return self.distribution.ppf(q)

    def inverse_of_complement(self, rest: ArrayLike) -> np.ndarray:
        """v⁻¹(1 − rest), which keeps its digits when `rest` is tiny."""
        if self.name == "phi":
            return -special.ndtri(rest)
        if self.name == "psi":
            return _psi_quantile(np.log1p(-np.asarray(rest)))
        return self.distribution.isf(rest)

    def amplification(self, q: ArrayLike) -> np.ndarray:
        """(v⁻¹)′(q): how much an error in a probability grows when it is inverted."""
        value, slope = self._log_cdf(self.inverse(q))
        return np.exp(-value) / slope

    def lipschitz(self, beta: float) -> float:
        """c_β, the greatest amplification on [β, 1 − β] (equation 16)."""
        if not 0 < beta <= 0.5:
            raise InputError(f"beta must lie in (0, 0.5], not {beta!r}")
        return float(self.amplification(np.linspace(beta, 1 - beta, 2001)).max())

    def tail_expectation(self, p: ArrayLike) -> np.ndarray:
        """g_v(p) = ∫_p^1 v⁻¹(r) dr."""
        p = np.asarray(p, dtype=float)
        if self.name == "phi":
            return np.exp(-0.5 * special.ndtri(p) ** 2) / np.sqrt(2 * np.pi)
        if self.name == "psi":
            return np.sqrt(-2 * special.xlogy(p * p, p))
        from scipy.integrate import tanhsinh

        mean = self.distribution.mean()
        if not np.isfinite(mean):
            raise InputError(f"the link {self.name} has no finite mean, so g_v is not defined")
        # Integrate over the shorter side, whose singular end tanh-sinh quadrature is made for.
        lower = tanhsinh(self.inverse, 0, np.minimum(p, 0.5)).integral
        upper = tanhsinh(self.inverse_of_complement, 0, np.minimum(1 - p, 0.5)).integral
        return np.select([p <= 0, p <= 0.5, p < 1], [mean, mean - lower, upper], 0.0)

    def quasi_surprisal(self, p: ArrayLike) -> np.ndarray:
        """i_v(p) = ½ (g_v(p) / p)²."""
        if self._mean() < 0:
            raise InputError(f"the link {self.name} has a negative mean, so i_v is not meaningful")
        return 0.5 * (self.tail_expectation(p) / np.asarray(p)) ** 2

    def quasi_entropy(self, arms: int) -> float:
        """I_v(K), the supremum of Σ q_a i_v(q_a) over the simplex; infinite where there is none."""
        arms = require_whole("arms", arms, 2)
        tiny = np.array([1e-8, 1e-12])
        near_zero = tiny * self.quasi_surprisal(tiny)
        if near_zero[1] > 1.01 * near_zero[0]:
            return np.inf
        # The sum need not be concave, so share out a grid of mass exactly, one arm after another.
        units = arms * max(1, 1200 // arms)
        shares = np.maximum(np.arange(units + 1) / units, tiny[1])
        gain = shares * self.quasi_surprisal(shares)
        best = gain
        for _ in range(arms - 1):
            best = np.array([np.max(best[: mass + 1] + gain[mass::-1]) for mass in range(units + 1)])
        return float(best[-1])

    def objective(self, p: ArrayLike, means: ArrayLike, sds: ArrayLike) -> np.ndarray:
        """V(p) = Σ (p_a μ_a + σ_a g_v(p_a)), which v-LITE's probabilities maximise (Lemma C.4)."""
        return np.sum(np.multiply(p, means) + np.multiply(sds, self.tail_expectation(p)), axis=-1)

    def _mean(self) -> float:
        return 0.0 if self.distribution is None else float(self.distribution.mean())

    def _log_cdf(self, x: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        value, slope = self.kernels.log_cdf(np.clip(np.asarray(x, dtype=float).ravel(), -1e100, 1e100), *self.table)
        return value.reshape(np.shape(x)), slope.reshape(np.shape(x))

    # The rest serves the v-LITE policy.

    @property
    def kernels(self) -> kappa.LinkKernels:
        return {"phi": kappa.PHI, "psi": kappa.PSI, "logistic": kappa.LOGISTIC}.get(self.name, kappa.TABULATED)

    def log_shares(self, mean: Any, sd: Any, tolerance: Any) -> Any:
        """ln q for (row, arm) arrays or PyTensor variables."""
        return self.kernels.solve(mean, sd, tolerance, *self.table)[0]

    @cached_property
    def table(self) -> LinkTable:
        median, far_left = (float(self.inverse(q)) for q in (0.5, 0.5 / limits.ARMS))
        rows = _tabulate(self.distribution, median) if self.kernels is kappa.TABULATED else (1.0, 0.0, np.empty((0, 2)))
        return LinkTable(median, far_left, *rows)


def link(v: Any) -> Link:
    """The link with this name ('phi', 'psi', 'logistic', 'laplace', 't3', ...) or frozen SciPy distribution.

    >>> round(link("phi").lipschitz(0.2), 3)
    3.572
    """
    if isinstance(v, Link):
        return v
    if isinstance(v, str):
        return _named(v)
    if not hasattr(v, "dist") or not hasattr(v.dist, "pdf"):
        raise InputError(f"a link must be {LINK_NAMES}, not {v!r}")
    settings = [f"{value:g}" for value in v.args] + [f"{key}={value:g}" for key, value in v.kwds.items()]
    name = f"{v.dist.name}({', '.join(settings)})"
    if tuple(v.support()) != (-np.inf, np.inf):
        raise InputError(f"the link {name} must be strictly increasing on the whole real line")
    return Link(name, v)


@cache
def _named(name: str) -> Link:
    if not is_link_name(name):
        raise InputError(f"a link must be {LINK_NAMES}, not {name!r}")
    if name in ("phi", "psi"):
        return Link(name)
    from scipy import stats

    return Link(name, stats.t(degrees) if (degrees := student_degrees(name)) else getattr(stats, name)())


def _psi_quantile(log_q: np.ndarray) -> np.ndarray:
    u = np.sqrt(2 * np.abs(log_q))
    with np.errstate(divide="ignore"):
        return 1 / u - u


def _tabulate(distribution: Any, median: float) -> tuple[float, float, np.ndarray]:
    scale = float(distribution.ppf(0.75) - distribution.ppf(0.25)) / 2
    reach = round(20 / TABLE_STEP)
    nodes = np.arange(-reach, reach + 1) * TABLE_STEP
    z = median + scale * np.sinh(nodes)
    with np.errstate(all="ignore"):
        below, above = distribution.logcdf(z), distribution.logsf(z)
        logit = below - above
        slope = np.exp(distribution.logpdf(z) - below - above) * scale * np.cosh(nodes)
        # Far out, SciPy's tails underflow or turn to noise: keep the stretch where values and slopes agree.
        rise = np.diff(logit) / (TABLE_STEP * (slope[1:] + slope[:-1]) / 2)
        broken = np.flatnonzero(~((np.abs(rise - 1) < 0.05) & (np.abs(logit[1:]) < 700)))
    first = broken[broken < reach].max(initial=-1) + 1
    last = broken[broken >= reach].min(initial=2 * reach)
    if not (logit[first] < -18 and logit[last] > 18):
        raise InputError(f"the link {distribution.dist.name} is not a smooth, strictly increasing CDF in its tails")
    table = np.column_stack([logit, slope])[first : last + 1].copy()
    return scale, float(nodes[first]), table
