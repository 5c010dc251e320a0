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


def test_text_that_may_be_printed_survives_a_western_windows_console():
    """Left aside: docstrings, which help() escapes; the labels of the paper's figures; and what the reader matches."""
    texts = []
    for path in (path for path in SOURCES if path.parent.name != "paper" and path.name not in ("cells.py", "files.py")):
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts += [str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    assert len(texts) > 1000
    assert [text for text in texts if text.encode("cp1252", "replace").decode("cp1252") != text] == []
