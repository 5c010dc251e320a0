"""The policies' kernels work on a block of rows at once, as (arm, lane) arrays, so that their loops vectorise."""

from bayes_ilite.compiled.jit import Matrix, inner

_MOST_LANES = 64


@inner
def split(rows: int) -> tuple[int, int]:
    """The numbers of blocks and of lanes, such that the blocks are evenly full and a whole number of vectors wide."""
    blocks = max(1, -(-rows // _MOST_LANES))
    lanes = max(1, rows) if rows < 4 else -(-rows // (8 * blocks)) * 8
    return -(-rows // lanes), lanes


@inner
def load(rows: Matrix, block: int, by_lane: Matrix) -> None:
    """Lanes past the last row repeat it."""
    arms, lanes = by_lane.shape
    for i in range(lanes):
        row = min(block * lanes + i, len(rows) - 1)
        for a in range(arms):
            by_lane[a, i] = rows[row, a]


@inner
def store(by_lane: Matrix, block: int, rows: Matrix) -> None:
    arms, lanes = by_lane.shape
    for i in range(min(lanes, len(rows) - block * lanes)):
        for a in range(arms):
            rows[block * lanes + i, a] = by_lane[a, i]
