import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import pytest
from misfits import MEANS
from priors import with_priors

import bayes_ilite as bi

matplotlib.use("agg")


@pytest.fixture(scope="session")
def run():
    return bi.simulate(with_priors("phi"), MEANS, 500, seed=1)


@pytest.fixture(scope="session")
def fit(run):
    return bi.fit(run.log, with_priors("phi"), seed=1, progress=False)


@pytest.fixture
def package_copy(tmp_path, fit):
    """A copy of the package to edit, with its compiled kernels, and a way to run a script on it."""
    shutil.copytree(Path(bi.__file__).parent, tmp_path / "bayes_ilite")

    def run(script, env=None):
        done = subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done

    return SimpleNamespace(folder=tmp_path, run=run)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")
