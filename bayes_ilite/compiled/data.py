"""Marking numbers as data, without importing PyTensor where there is no graph."""

from typing import Any

from bayes_ilite.arrays import is_symbolic


def data(value: Any, beside: Any, broadcast: tuple[int, ...] = ()) -> Any:
    """A log's or learner's numbers, for use in a formula with `beside`.

    In a graph they are marked as data, so that one compiled graph serves every log. There, only the
    axes in `broadcast` may stretch from length 1.
    """
    if not is_symbolic(beside) or is_symbolic(value):
        return value
    from bayes_ilite.compiled.graph_data import GraphData

    return GraphData.of(value, broadcast)


def numbers_of(value: Any) -> Any:
    """What `data` was given."""
    return value.data if is_symbolic(value) else value
