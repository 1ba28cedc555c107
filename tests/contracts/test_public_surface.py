"""The public names are pinned and documented. See `public_surface.py`."""

import ast
import doctest
import importlib
import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from public_surface import SNAPSHOT, surface

import whyfit as wf


@pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")
def test_the_public_surface_is_the_snapshot():
    assert surface() == SNAPSHOT.read_text("utf-8").splitlines()


def test_every_seed_is_a_keyword_that_defaults_to_zero():
    drop_ins = {"lasso_path", "enet_path"}  # they keep scikit-learn's default
    for name in set(filter(str.islower, wf.__all__)) - drop_ins:
        seed = inspect.signature(getattr(wf, name)).parameters.get("random_state")
        assert seed is None or (seed.kind, seed.default) == (seed.KEYWORD_ONLY, 0), name


def test_every_public_name_is_documented():
    assert [name for name in wf.__all__ if not getattr(wf, name).__doc__] == []


@pytest.mark.parametrize("name", wf.__all__)
def test_a_public_name_belongs_to_whyfit_itself(name):
    public = getattr(wf, name)
    assert public.__module__ == "whyfit"
    assert b"whyfit._" not in pickle.dumps(public)
    assert pickle.loads(pickle.dumps(public)) is public


def test_names_load_on_first_use_and_bring_their_result_types():
    program = """
import sys, whyfit as wf
assert "numpy" not in sys.modules
print(type(wf.prototypes([[0.0], [1.0], [5.0]], n=1)))
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stdout == "<class 'whyfit.Examples'>\n", run.stderr


def test_doctest_finds_every_example():
    """It looks for an object's examples only in the module that the object reports."""
    for name in wf.__all__:
        getattr(wf, name)
    root, written, modules = Path(wf.__file__).parent, set(), {wf}
    for path in root.rglob("*.py"):
        if ">>>" in (source := path.read_text("utf-8")):
            texts = (n.value for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Constant))
            written |= {examples_in(text) for text in texts if ">>>" in str(text)}
            parts = path.relative_to(root.parent).with_suffix("").parts
            modules.add(importlib.import_module(".".join(parts).removesuffix(".__init__")))
    found = [test for module in modules for test in doctest.DocTestFinder().find(module)]
    assert {examples_in(test.docstring) for test in found if test.examples} == written != set()


def examples_in(docstring):
    return " ".join(docstring[docstring.index(">>>") :].split())
