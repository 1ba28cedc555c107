"""What is released stays for good. `contracts/public_surface.txt` lists it.

After adding to it on purpose, run `python tests/public_surface.py`. A line that
changes or goes, other than by a new option with a default, breaks somebody's program.
"""

import dataclasses
import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from saved_files import FIXTURES

import whyfit as wf
from whyfit._additive.model import AdditiveClassifier, AdditiveRegressor
from whyfit._additive.scorecard import Scorecard
from whyfit._audit.result import Check
from whyfit._cli.app import app
from whyfit._linear.table.model import TableClassifier, TableRegressor

SNAPSHOT = Path(__file__).parent / "contracts" / "public_surface.txt"
PROTOCOLS = ("__getitem__", "__iter__", "__len__")
# Not exported, but handed to users: by the fitting functions, and in Audit.checks.
RETURNED = (
    TableClassifier,
    TableRegressor,
    AdditiveClassifier,
    AdditiveRegressor,
    Scorecard,
    Check,
)


def signature(function):
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self"
    ]
    return str(inspect.Signature(parameters)).replace(repr(wf.__version__), "<this release>")


def members(cls):
    """Public members of our own: those inherited from other libraries vary with their releases."""
    found = {}
    for base in reversed(cls.__mro__):
        if base.__module__.split(".")[0] == "whyfit":
            found.update(vars(base))
    for name, member in sorted(found.items()):
        generated = name.startswith("set_") and name.endswith("_request")
        if generated or (name.startswith("_") and name not in PROTOCOLS):
            continue
        if inspect.isroutine(getattr(cls, name, member)) and callable(getattr(cls, name, None)):
            yield f"{name}{signature(getattr(cls, name))}"
        elif name not in getattr(cls, "__dataclass_fields__", ()):
            yield f"{name}: property"


def describe(name, thing):
    if not inspect.isclass(thing):
        return [f"{name}{signature(thing)}"]
    if issubclass(thing, Warning):
        return [f"class {name}: a {thing.__base__.__name__}"]
    fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
    # Users never build a result, so its constructor is not public.
    built = "" if hasattr(thing, "to_frame") else signature(thing)
    public = [f"{field.name}: field" for field in fields if not field.name.startswith("_")]
    return [f"class {name}{built}", *(f"    .{line}" for line in [*public, *members(thing)])]


def flags(command):
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            yield f"    {parameter.name.upper()}"
            continue
        default = parameter.default
        shown = isinstance(default, str | int | Path) and not parameter.is_flag
        yield (
            f"    {', '.join(parameter.opts)}{'' if parameter.is_flag else ' VALUE'}"
            f"{' ...' if parameter.multiple else ''}{f' = {default}' if shown else ''}"
        )


def frame_columns():
    for path in sorted(FIXTURES.glob("format-1/*.json")):
        saved = wf.load(path)
        frame = saved.to_frame() if hasattr(saved, "to_frame") else saved.summary()
        yield f"frame of {path.stem}: {list(frame.columns)}"


def fitted_attributes():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
    y = 4 + X["a"] + np.sin(np.arange(60))
    estimators = [getattr(wf, name) for name in wf.__all__ if hasattr(getattr(wf, name), "fit")]
    fitted = [make().fit(X, y > 4 if hasattr(make, "predict_proba") else y) for make in estimators]
    fitted += [fit(X, target) for fit in (wf.fit_linear, wf.fit_additive) for target in (y, y > 4)]
    for model in fitted:
        names = sorted(name for name in vars(model) if name[0] != "_" and name[-1] == "_")
        yield f"fitted {type(model).__name__}: {' '.join(names)}"


def surface():
    things = {name: getattr(wf, name) for name in sorted(wf.__all__)}
    things |= {f"(returned) {cls.__name__}": cls for cls in RETURNED}
    lines = [line for name, thing in things.items() for line in describe(name, thing)]
    lines += [*frame_columns(), *fitted_attributes()]
    root = typer.main.get_command(app)
    lines += ["$ whyfit", *flags(root)]
    for name, command in sorted(root.commands.items()):
        lines += [f"$ whyfit {name}", *flags(command)]
    return lines


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(surface()) + "\n", "utf-8")
