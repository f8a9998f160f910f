import ast
import re
from pathlib import Path

import mrcudapy as mr

STUB = (Path(mr.__file__).parent / "_core.pyi").read_text()


def test_the_shipped_stubs_have_no_any():
    assert (Path(mr.__file__).parent / "py.typed").exists()
    names = {node.attr for node in ast.walk(ast.parse(STUB)) if isinstance(node, ast.Attribute)}
    assert "overload" in names
    assert "Any" not in names
    assert not re.search(r"(: |-> )\.\.\.[,):]", STUB)


def test_everything_public_has_a_docstring():
    bare = [
        node.name
        for node in ast.walk(ast.parse(STUB))
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
        and not node.name.startswith("_")
        and not any("setter" in ast.unparse(decorator) for decorator in node.decorator_list)
        and not ast.get_docstring(node)
    ]
    assert bare == []
