"""The names of links, apart from their mathematics so that reading them imports nothing."""

import re

LINK_NAMES = "'phi', 'psi', 'logistic', 'laplace', a Student t such as 't3', or a frozen SciPy distribution"


def student_degrees(name: str) -> float:
    """The degrees of freedom in a name such as "t3"; 0 for any other name."""
    match = re.fullmatch(r"t(\d+(?:\.\d+)?)", name)
    return float(match[1]) if match else 0.0


def is_link_name(name: str) -> bool:
    return name in ("phi", "psi", "logistic", "laplace") or student_degrees(name) > 0
