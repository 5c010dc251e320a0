"""What the linters in .ci/run cannot see."""

import ast
from pathlib import Path

SOURCES = sorted((Path(__file__).parents[1] / "bayes_ilite").rglob("*.py"))


def test_no_module_imports_anothers_private_name():
    """Ruff's rule for this exempts imports from the same distribution."""
    imports = [
        node for path in SOURCES for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)
    ]
    ours = [alias.name for node in imports if node.module.startswith("bayes_ilite") for alias in node.names]
    assert len(ours) > 100
    assert [name for name in ours if name.startswith("_") and not name.endswith("__")] == []
