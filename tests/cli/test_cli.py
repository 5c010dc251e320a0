import os
import subprocess
import sys
import tempfile
from dataclasses import fields
from pathlib import Path

import pandas as pd
import pytest

import bayes_ilite as bi
from bayes_ilite.cli.main import main
from bayes_ilite.cli.parser import LEARNER_FLAGS


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command("simulate --policy phi --means -1/2,0,1/2 --rounds 120 --with-probabilities --seed 0 --out sim") == 0


PRIORS = "--prior-variance 1 --world-variance 1"


def command(line):
    return main(line.split())


def test_fit_then_report(tmp_path, capsys):
    (tmp_path / "learner.toml").write_text('policy = "psi"\nlapse = { median = 0.1, factor = 2 }')
    priors = "--prior-variance unknown:1:2 --prior-mean 0,0,1 --world-variance prior"
    assert command(f"fit sim/log.csv --model learner.toml {priors} --seed 0 --out out") == 0
    assert "columns: arm = 'arm', round = 'round'" in capsys.readouterr().out
    fit = bi.load("out/fit.nc")
    assert fit.learner == bi.Learner(
        "psi", lapse=bi.Unknown(0.1, 2), prior_variance=bi.Unknown(1, 2), prior_mean=[0, 0, 1], world_variance="prior"
    )
    pd.testing.assert_frame_equal(pd.read_csv("out/gaps.csv"), fit.gaps())
    first = (tmp_path / "out/report.html").read_bytes()
    (tmp_path / "out/report.html").unlink()
    assert command("report out/fit.nc") == 0
    assert (tmp_path / "out/report.html").read_bytes() == first


def test_offers_and_a_row_a_batch_from_the_command_line(capsys):
    learner = "--policy thompson --rewards bernoulli --base-rate 0.05"
    design = "--arms A,B,C --means 0.05,0.05,0.06 --rounds 6000 --batch-size 1000 --offered C=4.. --seed 0"
    assert command(f"simulate {learner} {design} --out ab") == 0
    events = pd.read_csv("ab/log.csv")
    times = pd.Timestamp("2025-01-13") + pd.to_timedelta(events["batch"] - 1, "D") + pd.Timedelta("9h")
    pd.DataFrame({"timestamp": times, "variant": events["arm"]}).to_csv("events.csv", index=False)
    reading = "--update-every 1d --offered C=2025-01-16.."
    assert command(f"fit events.csv {reading} {learner} --by batch --seed 0 --out out") == 0
    assert pd.read_csv("out/gaps.csv").query("arm == 'C'")["offered"].tolist() == [False] * 3 + [True] * 3
    assert "percentage points" in capsys.readouterr().out


def test_ilite_gives_back_the_simulated_truth():
    assert command("ilite sim/log.csv --policy phi --out out") == 0
    pd.testing.assert_series_equal(pd.read_csv("out/ilite.csv")["gap"], pd.read_csv("sim/truth.csv")["gap"], atol=1e-9)


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("demo", 4),
        ("simulate --demonstrator ucb --means 0,1 --rounds 20", 2),
        (f"compare sim/log.csv --policy thompson {PRIORS} --checkpoints 2 --draws 200", 4),
        (f"sensitivity sim/log.csv --policy phi {PRIORS} --factors 2 --policies psi --draws 200 --workers 1", 2),
        (f"calibrate --policy phi {PRIORS} --arms 3 --rounds 40 --runs 10 --draws 100 --workers 1", 3),
    ],
)
def test_commands_write_their_results(tmp_path, line, files):
    assert command(f"{line} --seed 0 --out out") == 0
    assert len([path for path in (tmp_path / "out").iterdir() if path.stat().st_size > 50]) == files


def test_reproduce_writes_every_family_and_figure_and_a_figure_alone_has_the_same_numbers(tmp_path):
    def written(folder):
        return {path.name for path in (tmp_path / folder).iterdir() if path.stat().st_size > 50}

    assert command("reproduce --quick --gumbel-constant 1/2 --out all") == 0
    families = ["batches", "demonstrators", "amplification", "draws", "windows", "mismatch", "prior"]
    names = [*families, *(f"figure-{number:02}" for number in range(1, 23))]
    assert written("all") == {name + end for name in names for end in (".csv", ".png")}
    assert command("reproduce 2 --quick --gumbel-constant 1/2 --out one") == 0
    assert written("one") == {"figure-02.csv", "figure-02.png"}
    pd.testing.assert_frame_equal(alone := pd.read_csv("one/figure-02.csv"), pd.read_csv("all/figure-02.csv"))
    assert "Boltzmann-Gumbel, constant 0.5" in set(alone["series"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit sim/log.csv --out out", "--policy"),
        ("fit absent.csv --policy phi --out out", "absent.csv: cannot be read"),
        ("fit bad.csv --policy phi --out out", "bad.csv, row 3, column 'round'"),
        ("fit sim/log.csv --policy phi --lapse unknown:1 --out out", "unknown:MEDIAN:FACTOR"),
        ("fit sim/log.csv --model bad.csv --out out", "not valid TOML"),
        ("fit sim/log.csv --policy phi --out bad.csv", "not a folder"),
        ("ilite sim/log.csv --policy thompson --out out", "--link"),
        ("simulate --policy phi --means 0,1 --rounds 5 --out sim", "--overwrite"),
        ("report bad.csv", "not a saved fit"),
        ("reproduce everything --out out", "must be one of"),
        ("reproduce 23 --out out", "from 1 to 22"),
        ("reproduce 2 --gumbel-constant 0 --out out", "must be a positive number"),
        ("fly", "invalid choice"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(tmp_path, capsys, line, message):
    (tmp_path / "bad.csv").write_text("round,arm\n1,a\nx,b\n")
    capsys.readouterr()
    assert command(line) == 2
    (complaint,) = capsys.readouterr().err.splitlines()
    assert message in complaint
    assert not (tmp_path / "out").exists()


FIT_AGAIN = f"fit sim/log.csv --policy phi {PRIORS} --draws 100 --out out --overwrite"


def interrupt(*_, **__):
    raise KeyboardInterrupt


def results_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def earlier(tmp_path):
    (tmp_path / "out").mkdir()
    for name in ("fit.nc", "gaps.csv", "report.html"):
        (tmp_path / "out" / name).write_text(f"earlier {name}")
    return results_in(tmp_path / "out")


def test_an_interrupted_run_leaves_earlier_results(tmp_path, monkeypatch, earlier):
    monkeypatch.setattr(bi.Fit, "gaps", interrupt)
    assert command(FIT_AGAIN) == 130
    assert results_in(tmp_path / "out") == earlier


def test_an_interrupted_report_leaves_the_new_fit_and_no_report_of_the_old(tmp_path, monkeypatch, earlier):
    monkeypatch.setattr(bi.Fit, "check", interrupt)
    assert command(FIT_AGAIN) == 130
    assert set(results_in(tmp_path / "out")) == {"fit.nc", "gaps.csv"}
    pd.testing.assert_frame_equal(pd.read_csv("out/gaps.csv"), bi.load("out/fit.nc").gaps())


def test_a_locked_file_leaves_all_the_earlier_results_and_keeps_the_new(tmp_path, monkeypatch, capsys, earlier):
    """Windows refuses to move or replace a file that a spreadsheet has open."""

    def replace(source, target, move=os.replace):
        if Path("out/gaps.csv") in (source, target):
            raise PermissionError(13, "Permission denied")
        move(source, target)

    monkeypatch.setattr(os, "replace", replace)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert command(FIT_AGAIN) == 2
    assert results_in(tmp_path / "out") == earlier
    complaint = capsys.readouterr().err.splitlines()[-1]
    assert "gaps.csv cannot be replaced" in complaint
    kept = Path(complaint.rpartition(" are in ")[2])
    pd.testing.assert_frame_equal(pd.read_csv(kept / "gaps.csv"), bi.load(kept / "fit.nc").gaps())


def test_a_doubt_is_shown_by_the_command_and_tops_the_report_and_outputs_are_ordinary_files(tmp_path, capsys):
    (tmp_path / "log.csv").write_text("choice\n" + "<L>\nR\nR\n" * 10 + "n/a\nNULL\n")
    assert command(f"fit log.csv --policy phi {PRIORS} --draws 100 --out out") == 0
    assert "warning: log.csv: the arms include 'n/a', 'NULL'" in capsys.readouterr().err
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert page.index("may mark a missed round") < page.index('class="answer"')
    assert "may mark a missed round" in repr(bi.load("out/fit.nc"))
    assert {path.stat().st_mode for path in (tmp_path / "out").iterdir()} == {(tmp_path / "log.csv").stat().st_mode}
    assert command("ilite log.csv --policy phi --missing n/a --missing NULL --out closed") == 0
    assert "warning" not in capsys.readouterr().err


def test_flags_join_columns_and_undo_running_totals(tmp_path, capsys):
    (tmp_path / "log.csv").write_text("season,leg,A,B\n2,1,90,210\n1,2,80,120\n1,1,50,50\n")
    assert command("ilite log.csv --policy phi --column batch=season+leg --cumulative --out out") == 0
    assert "A (90), B (210)" in capsys.readouterr().out
    assert pd.read_csv("out/ilite.csv")["batch"][0] == "season 1, leg 1"


def test_the_commands_read_their_own_files_back():
    design = "--policy phi --means 0,1,0 --rounds 60 --with-probabilities --seed 0"
    assert main(["simulate", "--arms=-10%,+10%,'=x", "--out", "own", *design.split()]) == 0
    log = bi.read_log("own/log.csv")
    truth = bi.simulate(bi.Learner("phi"), [0, 1, 0], 60, arms=["-10%", "+10%", "'=x"], seed=0)
    assert log.to_frame()["arm"].tolist() == truth.log.to_frame()["arm"].tolist()
    assert log.probabilities.shape == (60, 3)


def test_a_folder_is_fitted_despite_one_bad_log(tmp_path):
    (tmp_path / "sim/truth.csv").write_text("nothing")
    assert command("fit sim --policy phi --draws 100 --no-report --out out") == 2
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["log"]
    assert bi.load("out/log/fit.nc").log.n_rounds == 120


def test_labels_stay_text_and_numbers_stay_numbers_in_a_spreadsheet(tmp_path):
    (tmp_path / "log.csv").write_text(
        "episode,arm\n" + "".join(f"-1,{arm}\n" for arm in ["=SUM(A1)", "@b", "@b", "=SUM(A1)", "=SUM(A1)"])
    )
    assert command("ilite log.csv --policy phi --estimator centred:4 --out out") == 0
    table = pd.read_csv("out/ilite.csv")
    assert set(table["arm"]) == {"'=SUM(A1)", "'@b"}
    assert table["episode"].tolist() == [-1] * 10
    assert table["gap"].min() < 0


def test_every_learner_field_is_a_flag():
    assert list(LEARNER_FLAGS) == [field.name for field in fields(bi.Learner)]


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "bayes_ilite", "fit", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "--prior-variance" in done.stdout
    assert "numpy" not in done.stderr
