"""The coordinates that NUTS explores, in which the posterior of x is close to a standard normal.

x = mode + R · white, where white is the position as it follows the parameters or, if they are all known, as it is
warped at any walls. This is a change of variables, so it never changes the posterior.
"""

from typing import Any, NamedTuple

from bayes_ilite.arrays import xp
from bayes_ilite.model.following import Following
from bayes_ilite.model.warp import WarpAlong
from bayes_ilite.model.whitening import Root, times_inverse, times_root


class Frame(NamedTuple):
    """`unworld` holds the inverses of `root.world`. With nothing to follow, `following` and `delta` are None."""

    mode: Any
    root: Root
    unworld: Any
    following: Following | None
    walls: WarpAlong | None

    def place(self, position: Any, delta: Any) -> Any:
        """x."""
        white = position if self.following is None else self.following.at(position, delta).white
        white = white if self.walls is None else self.walls.place(white)
        return self.mode + times_root(white, *self.root)[0]

    def locate(self, x: Any, delta: Any) -> Any:
        """The position."""
        white = times_inverse(x - self.mode, self.unworld, *self.root[1:])[0]
        white = white if self.walls is None else self.walls.locate(white)
        return white if self.following is None else self.following.undone(white, delta)

    def log_jacobian(self, position: Any, delta: Any) -> Any:
        fixed = xp.log(self.root.scale).sum()
        fixed = fixed if self.walls is None else fixed + self.walls.log_jacobian(position)
        return fixed if self.following is None else fixed + self.following.at(position, delta).log_jacobian.sum()
