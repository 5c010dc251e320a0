"""Run the demo or the tests from a clone, in a virtual environment that this script makes.

python run.py demo [flags of `bayes-ilite demo`]
python run.py test [flags of pytest; -m slow runs the tests that this leaves out]

The environment is .venv, or the folder that BAYES_ILITE_VENV names.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
# What to install, and what to run.
TASKS = {
    "demo": (".", ["bayes_ilite", "demo", "--overwrite"]),
    # Most tests use one core. A file stays in one process, since its tests share fits and compiled graphs.
    "test": (".[test]", ["pytest", "--numprocesses=logical", "--maxprocesses=4", "--dist=loadfile", "-m", "not slow"]),
}


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("bayes_ilite needs Python 3.11 or later")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    requirement, command = TASKS[sys.argv[1]]
    folder = ROOT / os.environ.get("BAYES_ILITE_VENV", ".venv")
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        print(f"Making the environment {folder.name}", flush=True)
        venv.create(folder, with_pip=True)
    install = [python, "-m", "pip", "install", "--editable", requirement]
    return subprocess.call(install, cwd=ROOT) or subprocess.call([python, "-m", *command, *sys.argv[2:]], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
