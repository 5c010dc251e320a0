"""The entry point: parse, run, and turn a user's mistake into one line."""

import os
import sys
import warnings
from collections.abc import Sequence

from bayes_ilite.cli.messages import INTERRUPTED, MISTAKE, complain
from bayes_ilite.cli.parser import build_parser
from bayes_ilite.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    os.environ.setdefault("MPLBACKEND", "agg")
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace", line_buffering=True)
    try:
        arguments = build_parser().parse_args(argv)
        from bayes_ilite.cli import commands

        with warnings.catch_warnings():
            # The commands print a fit's verdict and the reader's doubts themselves.
            warnings.filterwarnings("ignore", module="bayes_ilite.cli", category=UserWarning)
            return getattr(commands, arguments.command)(arguments) or 0
    except InputError as error:
        complain(error)
        return MISTAKE
    except KeyboardInterrupt:
        complain("only the files named above as written have changed", "interrupted")
        return INTERRUPTED
