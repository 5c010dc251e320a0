"""A user's own policy: a function from (row, arm) means and σ to log probabilities, up to a constant in each row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

from bayes_ilite.arrays import is_symbolic, xp
from bayes_ilite.errors import InputError
from bayes_ilite.learner.offers import far_behind
from bayes_ilite.learner.parts import Accuracy, Policy


@dataclass(frozen=True)
class SavedFunction:
    """What stands for the function in a learner read from a saved fit, which holds no code."""

    name: str

    def __call__(self, mean: Any, sd: Any) -> NoReturn:
        raise InputError(
            f"this needs the policy's function {self.name}, and a saved fit keeps only its name; "
            "fit the log again with that function"
        )


def function_name(function: Any) -> str:
    return (
        function.name if isinstance(function, SavedFunction) else getattr(function, "__name__", type(function).__name__)
    )


class OwnPolicy(Policy):
    """The function is called once, on PyTensor variables. That one graph serves the model and the simulator."""

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self.function, self.name = function, function_name(function)
        self.wording = f"your own function {self.name}"
        self.evaluable = not isinstance(function, SavedFunction)
        if self.evaluable:
            self.inputs, self.scores = self._traced()
        self.tried_arms: set[int] = set()

    @classmethod
    def from_setting(cls, setting: Any) -> "OwnPolicy | None":
        return cls(setting) if callable(setting) and not hasattr(setting, "cdf") else None

    @property
    def setting(self) -> Any:
        return self.function

    def log_probabilities(self, mean: Any, sd: Any, accuracy: Accuracy) -> Any:
        if not self.evaluable:
            return self.function(mean, sd)
        if is_symbolic(mean):
            from pytensor.graph import graph_replace

            given = dict(zip(self.inputs, (mean, sd), strict=True))
            return xp.log_softmax(graph_replace(self.scores, given, strict=False), axis=-1)
        if mean.shape[-1] not in self.tried_arms:
            self._try_out(mean.shape[-1])
        return xp.log_softmax(self._evaluate(mean, sd), axis=-1)

    def require_selective(self, arms: int) -> None:
        import numpy as np

        if not self.evaluable or arms == 2:
            return
        mean, sd = np.random.default_rng(0).uniform(0.1, 0.9, (2, 8, arms))
        absent = np.arange(arms) == np.arange(8)[:, None] % arms
        with np.errstate(all="ignore"):
            tried = [np.where(absent, far_behind(mean, depth * sd), mean) for depth in (1, 0.1)]
            log_p = [self.log_probabilities(means, sd, Accuracy()) for means in tried]
            first, second = (xp.log_softmax(x[~absent].reshape(8, -1), axis=-1) for x in log_p)
        if not np.allclose(first, second, atol=1e-5, rtol=0):
            raise InputError(
                f"an arm that is not on offer is shown to the policy {self.name} with a mean far below the others', "
                "and that changes their probabilities; write it so that such an arm makes no difference"
            )

    @cached_property
    def _evaluate(self) -> Any:
        import pytensor
        from pytensor.compile import Mode

        return pytensor.function(self.inputs, self.scores, mode=Mode("py", "None"), on_unused_input="ignore")

    def _try_out(self, arms: int) -> None:
        """Probabilities taken for their logarithms would make a nearly uniform policy, and wrong gaps."""
        import numpy as np

        scores = self._evaluate(*np.random.default_rng(0).uniform(0.1, 0.9, (2, 8, arms)))
        if scores.shape != (8, arms) or not np.isfinite(scores).all():
            raise InputError(f"the policy {self.name} must return a finite log probability for each row and arm")
        if (scores >= 0).all() and np.allclose(scores.sum(axis=1), 1):
            raise InputError(f"the policy {self.name} returns probabilities; return their logarithms")
        self.tried_arms.add(arms)

    def _traced(self) -> tuple[list[Any], Any]:
        import pytensor.tensor as pt
        from pytensor.graph import ancestors
        from pytensor.tensor.random.type import RandomType

        inputs = [pt.dmatrix("mean"), pt.dmatrix("sd")]
        try:
            result = pt.as_tensor(self.function(*inputs))
        except Exception as error:
            raise InputError(
                f"the policy {self.name} failed on PyTensor variables ({error}); write it with arithmetic and the "
                "functions of pymc.math or pytensor.tensor, with the arms on the last axis"
            ) from error
        if any(isinstance(variable.type, RandomType) for variable in ancestors([result])):
            raise InputError(
                f"the policy {self.name} uses a random variable, but may depend only on (mean, sd); make the "
                "learner's temperature or power a PyMC variable, or write the likelihood with add_beliefs"
            )
        if result.ndim != 2 or inputs[0] not in ancestors([result]):
            raise InputError(f"the policy {self.name} must return a (row, arm) array that depends on the means")
        return inputs, result
