"""Everything that a reader may copy: models/, the notebooks, and the examples in the docs and docstrings."""

import doctest
import importlib
import os
import re
import runpy
import shlex
from dataclasses import replace
from pathlib import Path

import nbformat
import numpy as np
import pytest
from misfits import Sticky
from monte_carlo import assert_errors_match_the_sds
from nbclient import NotebookClient
from priors import with_priors

import bayes_ilite as bi
from bayes_ilite.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


def name_of(path):
    return path.name


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("models/*.toml")), ids=name_of)
def test_each_learner_file_fits_its_own_log(path):
    learner = bi.Learner.from_toml(path)
    if isinstance(learner.base_rate, bi.Unknown):
        # No log reveals it. Were the truth at its median, the doubt that remains would make every interval too wide.
        learner = replace(learner, base_rate=learner.base_rate.median)
    if learner.rewards == "gaussian" and learner.world_variance is None:
        # The world that the simulator draws from.
        learner = replace(learner, world_variance=1.0 if learner.prior_variance in (None, np.inf) else "prior")
    medians = {name: value.median for name, value in vars(learner).items() if isinstance(value, bi.Unknown)}
    design = {"batch_size": [2000] * 4, "counts": True} if learner.rewards == "bernoulli" else {"rounds": 30}
    run = bi.simulate(replace(learner, **medians), None, arms=3, episodes=40, seed=0, **design)
    assert_calibrated(bi.fit(run.log, learner, seed=0, draws=200, tune=150, progress=False), run)


def assert_calibrated(fit, run):
    """Episodes have worlds of their own, drawn from the prior."""
    gaps = fit.gaps().assign(truth=run.gaps()["gap"]).query("sd > 0")
    assert_errors_match_the_sds((((gaps["mean"] - gaps["truth"]) / gaps["sd"]) ** 2).groupby(gaps["episode"]).mean())


def test_the_custom_model_finds_the_stickiness():
    run = bi.simulate(Sticky(), np.random.default_rng(0).standard_normal((40, 3)), 40, episodes=40, seed=0)
    fit_sticky = runpy.run_path(str(ROOT / "models/sticky_choices.py"))["fit_sticky"]
    fit, idata = fit_sticky(
        run.log, with_priors("phi"), draws=200, tune=200, chains=2, cores=1, random_seed=0, progressbar=False
    )
    stickiness = idata.posterior["stickiness"]
    assert abs(stickiness.mean() - 0.5) < 3 * stickiness.std() < 0.1
    assert_calibrated(fit, run)


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=name_of)
def test_notebooks_are_stored_clean_and_run(path, monkeypatch, tmp_path):
    stored = path.read_text(encoding="utf-8")
    assert '"image/png"' in stored
    assert len(stored) < 700_000
    assert not re.search(
        r"site-packages|ipykernel_\d|/(home|tmp|root|work|Users)/\w+/", re.sub(r'"image/png": "[^"]+"', "", stored)
    )
    if "HORIZON_DATA" in stored and "HORIZON_DATA" not in os.environ:
        pytest.skip("HORIZON_DATA does not name the Horizon data's folder")
    monkeypatch.setenv("BAYES_ILITE_QUICK", "1")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = NotebookClient(
        nbformat.reads(stored, 4), timeout=900, resources={"metadata": {"path": tmp_path}}
    ).execute()
    assert any("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ()))


@pytest.mark.parametrize("path", PAGES, ids=name_of)
def test_examples_and_links_in_the_docs_work(path, monkeypatch, tmp_path):
    """A block titled with a file's name is written to that file; Python blocks and bayes-ilite lines are run."""
    monkeypatch.chdir(tmp_path)
    text, names = path.read_text(encoding="utf-8"), {}
    for language, title, body in re.findall(r'^```(\w*)(?: title="(.*?)")?\n(.*?)^```', text, re.S | re.M):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(body, encoding="utf-8")
        elif language == "python":
            exec(body, names)
        elif language == "sh":
            for line in re.findall(r"^bayes-ilite (.*)", body.replace("\\\n", ""), re.M):
                assert main(shlex.split(line, comments=True)) == 0, line
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (path.parent / link).exists(), link


def test_docstring_examples():
    sources = [path for path in ROOT.glob("bayes_ilite/**/*.py") if ">>>" in path.read_text(encoding="utf-8")]
    results = [
        doctest.testmod(importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts)))
        for path in sources
    ]
    assert sum(result.attempted for result in results) >= 5
    assert not any(result.failed for result in results)


def test_every_public_name_loads_and_is_in_the_api_page():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in bi.__all__ if getattr(bi, name) is None or f"`{name}" not in page] == []
