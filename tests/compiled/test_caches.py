"""Compiled code is reused, and never stale."""

import os
import subprocess
import sys

import pytest
from priors import with_priors

import bayes_ilite as bi
from bayes_ilite.inference import compiling

FIT = """
import bayes_ilite as bi
log = bi.ActionLog.from_actions([0, 1, 2, 2, 1, 2, 2, 2])
learner = bi.Learner("psi", prior_variance=1, world_variance=1)
print(bi.fit(log, learner, seed=0, draws=200, progress=False).gaps(rounds=8)["mean"][0])
"""
VAGUE = with_priors("phi", prior_variance=bi.Unknown(1, 4))
PLATFORM = bi.Learner("thompson", rewards="bernoulli", base_rate=0.1, floor=0.05)


@pytest.mark.parametrize("learner", [with_priors("phi"), VAGUE, PLATFORM], ids=repr)
def test_logs_of_other_sizes_share_one_compiled_graph(learner):
    misses = []
    for arms, rounds, episodes in ((3, 4000, 1), (2, 100, 1), (5, 600, 3)):
        log = bi.simulate(
            PLATFORM, [0.1] + [0.3] * (arms - 1), 4 * rounds, batch_size=2 * rounds, episodes=episodes, seed=0
        ).log
        bi.fit(log, learner, draws=10, tune=10, progress=False)
        misses.append(compiling._compile.cache_info().misses)
    assert misses[0] == misses[-1]


def test_offers_reserved_shares_and_top_two_leave_no_lengths_in_the_graph():
    learner, structures = bi.Learner("top_two_one_draw", rewards="bernoulli", base_rate=0.1, reserved=0.01), []
    for arms, batches in ((4, 6), (6, 9)):
        run = bi.simulate(learner, None, arms=arms, batch_size=[200] * batches, offered={0: (3, None)}, seed=0)
        structures.append(compiling._describe(bi.build_model(run.log, learner), []).structure)
    assert structures[0] == structures[1]


def test_a_new_process_compiles_nothing_and_imports_only_what_it_needs():
    for learner in (with_priors("psi"), VAGUE):
        bi.fit(bi.simulate(with_priors("psi"), [0, 1], 30, seed=0).log, learner, draws=10, progress=False).gaps()
    script = """
import sys
from numba.core import event
import bayes_ilite as bi
with event.install_recorder("numba:run_pass") as compiled:
    run = bi.simulate(bi.Learner("psi"), [0, 1, 2], 77, seed=0)
    bi.ilite(run.log, bi.Learner("psi")).gaps()
    assert not {"pymc", "pytensor", "arviz", "matplotlib"} & set(sys.modules)
    for policy, variance in (("psi", 2), ("phi", bi.Unknown(2, 3))):
        bi.fit(run.log, bi.Learner(policy, prior_variance=variance, world_variance="prior"), seed=0).gaps()
# ArviZ 0.23 compiles a little of its own in every process.
names = {e.data["qualname"] for _, e in compiled.buffer if not str(e.data["module"]).startswith(("arviz", "numba"))}
assert not names, names
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_an_edit_takes_effect_and_deletes_nothing(package_copy):
    """First in a function that only kernels in another file call, then in a formula."""
    answers, cached = [package_copy.run(FIT).stdout], set(package_copy.folder.rglob("*.nb?"))
    for name, old, new in (
        (
            "learner/kernels/link_functions.py",
            "return -0.5 * u * u, u * u / root",
            "return -0.25 * u * u, 0.5 * u * u / root",
        ),
        ("learner/beliefs/gaussian.py", "* surprise, xp.sqrt(", "* surprise, 2 * xp.sqrt("),
    ):
        path = package_copy.folder / "bayes_ilite" / name
        path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
        answers.append(package_copy.run(FIT).stdout)
    assert len(set(answers)) == 3
    assert cached
    assert all(path.exists() for path in cached)


def test_with_no_writable_folder_it_compiles_in_memory_and_says_so_once(package_copy):
    """A file where a folder should be stops even root."""
    home = package_copy.folder / "home"
    home.write_text("")
    for folder in [path.parent for path in package_copy.folder.rglob("__init__.py")]:
        if (folder / "__pycache__").exists():
            (folder / "__pycache__").rename(folder / "set aside")
        (folder / "__pycache__").write_text("")
    settings = ("XDG_", "NUMBA_CACHE", "PYTENSOR")
    bare = {name: value for name, value in os.environ.items() if not name.startswith(settings)} | {"HOME": str(home)}
    done = package_copy.run(FIT, env=bare)
    assert float(done.stdout) > 0
    assert done.stderr.count("no writable cache folder") == 1
