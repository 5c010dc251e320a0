"""What `fit` tries, in turn, on a run that never passes."""

import pytest

import bayes_ilite as bi
from bayes_ilite.inference import care, job
from bayes_ilite.results import diagnostics


@pytest.mark.parametrize(
    ("diverging", "expected"),
    [
        ((), [(0.8, 1), (0.8, 2)]),
        ((1,), [(0.8, 1), (0.99, 1), (0.99, 2)]),
        ((2,), [(0.8, 1), (0.8, 2), (0.99, 2)]),
        ((1, 2), [(0.8, 1), (0.99, 1)]),
    ],
)
def test_chains_are_lengthened_once_and_start_again_once(monkeypatch, diverging, expected):
    plans, run = [], job.Chains._run
    monkeypatch.setattr(job.Chains, "_run", lambda chains: (plans.append(chains.plan), run(chains)))
    monkeypatch.setattr(diagnostics, "LEAST_ESS", 10**9)
    monkeypatch.setattr(care, "diverged", lambda fit: fit.posterior.record.attempts in diverging)
    with pytest.warns(bi.ConvergenceWarning, match="too few"):
        bi.fit(bi.ActionLog.from_actions([0, 1, 1, 0, 1]), bi.Learner("phi"), seed=0, progress=False)
    assert [(plan.target_accept, plan.thin) for plan in plans] == expected
