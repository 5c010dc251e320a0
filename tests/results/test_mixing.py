"""R-hat and ESS against ArviZ's, and the verdict on many entries."""

import numpy as np
import pytest
from scipy import signal

from bayes_ilite.results.arviz_compat import arviz
from bayes_ilite.results.mixing import chains_agree, r_hat_and_ess


def correlated(shape, correlation):
    noise = np.random.default_rng(0).standard_normal((*shape[:-1], shape[-1] + 100))
    return signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise)[..., 100:]


@pytest.mark.parametrize("draws", [200, 201])
def test_they_are_arvizs(draws):
    entries = correlated((4, 3, draws), 0.5)
    entries[1, 0] += 1
    entries[2, 0] *= 3
    entries[3] = entries[3].round()
    r_hats, sizes, tails = r_hat_and_ess(entries)
    np.testing.assert_allclose(r_hats, [arviz().rhat(entry) for entry in entries], rtol=1e-4)
    np.testing.assert_allclose(sizes, [arviz().ess(entry) for entry in entries])
    np.testing.assert_allclose(tails, [arviz().ess(entry, method="tail", prob=(0.05, 0.95)) for entry in entries])


def test_chance_alone_does_not_fail_many_entries_but_a_stray_or_a_common_fault_does():
    entries = correlated((500, 2, 1000), 0.45)
    r_hats = r_hat_and_ess(entries)[0]
    assert r_hats.max() > 1.01
    assert chains_agree(r_hats)
    entries[0, 0] += 0.5
    assert not chains_agree(r_hat_and_ess(entries)[0])
    assert not chains_agree(np.full(500, 1.011))


def test_a_few_entries_get_no_allowance():
    assert chains_agree(np.array([1, 1, 1, 1, 1.0099]))
    assert not chains_agree(np.array([1, 1, 1, 1, 1.0101]))
