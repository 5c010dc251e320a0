import matplotlib
import pytest
from misfits import MEANS

import bayes_ilite as bi

matplotlib.use("agg")


@pytest.fixture(scope="session")
def run():
    return bi.simulate(bi.Learner("phi"), MEANS, 500, seed=1)


@pytest.fixture(scope="session")
def fit(run):
    return bi.fit(run.log, bi.Learner("phi"), seed=1, progress=False)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")
