"""R-hat and ESS (Vehtari et al., 2021) of many entries, and how high chance alone takes the worst of them."""

import numpy as np
from scipy.special import chdtri, ndtri
from scipy.stats import rankdata

from bayes_ilite.results.arviz_compat import arviz

MOST_R_HAT = 1.01
LEAST_ESS = 400


def r_hat_and_ess(entries: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """ArviZ's R-hat, bulk ESS and tail ESS of (entry, chain, draw) draws. Ranking them all at once saves time."""
    half, entries = entries.shape[2] // 2, entries.astype(float)
    halves = np.concatenate([entries[..., :half], entries[..., -half:]], axis=1)
    bulk, folded = _normal_scores(halves), _normal_scores(np.abs(halves - np.median(halves, (1, 2), keepdims=True)))
    r_hats = [[arviz().rhat(entry, method="identity") for entry in scores] for scores in (bulk, folded)]
    tails = 1.0 * (halves <= np.quantile(entries, [0.05, 0.95], axis=(1, 2), keepdims=True))
    sizes = np.array([[arviz().ess(entry, method="identity") for entry in values] for values in (bulk, *tails)])
    return np.nanmax(r_hats, axis=0), sizes[0], sizes[1:].min(axis=0)


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    ranks = rankdata(draws.reshape(len(draws), -1), axis=1)
    return ndtri((ranks - 3 / 8) / (ranks.shape[1] + 1 / 4)).reshape(draws.shape)


def chains_agree(r_hats: np.ndarray) -> bool:
    """Past the limit, the k-th worst of N entries may go as high as it typically would if each had the least ESS.

    For four half chains, R-hat − 1 is about ⅔ χ²₃ / ESS.
    """
    share_above = (np.arange(len(r_hats), 0, -1) - 0.3) / (len(r_hats) + 0.4)
    return bool(np.all(np.sort(r_hats) <= np.maximum(MOST_R_HAT, 1 + 2 / 3 * chdtri(3, share_above) / LEAST_ESS)))
