"""The benchmark scripts need data and minutes, so no test runs them. A rename in the package must not break them."""

import ast
import importlib
from pathlib import Path
from types import ModuleType

import pytest

FOLDER = Path(__file__).parents[1] / "benchmarks"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.py")), ids=lambda path: path.stem)
def test_a_script_names_only_what_the_package_has(path, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    imported = vars(importlib.import_module(path.stem))
    missing = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            owner = imported.get(node.value.id)
            is_ours = isinstance(owner, ModuleType) and owner.__name__.startswith("xplain_i2i")
            if is_ours and not hasattr(owner, node.attr):
                missing.append(ast.unparse(node))
    assert missing == []
