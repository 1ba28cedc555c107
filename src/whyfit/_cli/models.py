"""The model that --model names, and the predictor that the flags ask for."""

from dataclasses import replace
from typing import Any

from whyfit._checks import listing, suggestion
from whyfit._cli.flags import Flags
from whyfit._linear.table_model import TableModel
from whyfit._loading import load
from whyfit._model import files
from whyfit._model.predictor import Predictor, bind
from whyfit._model.recognise import needed_names
from whyfit._table.files.options import FileOptions


def open_model(flags: Flags) -> Any:
    if flags.model is None:
        raise ValueError("Name a model with --model. `whyfit fit` makes one from a table.")
    kind = files.kind_of(flags.model)
    if kind != "whyfit":
        return files.open_model(flags.model, kind, flags.trust_pickle)
    model = load(flags.model)
    if not isinstance(model, TableModel):
        raise ValueError(f"{flags.model} holds a saved {type(model).__name__}, not a model.")
    return model


def options_for(model: Any, options: FileOptions, *also: str) -> FileOptions:
    """Read the columns that the model takes, and as the kinds that it knows them as."""
    names = needed_names(model)
    known = {}
    if isinstance(model, TableModel):
        known = {column.name: column for column in model._fitted().schema.columns}
    return replace(
        options, only=tuple(dict.fromkeys([*names, *also])) if names else (), known=known
    )


def predictor(model: Any, data: Any, flags: Flags) -> Predictor:
    p = Predictor(model, data, units=flags.units)
    if flags.label is None:
        return p
    if not p.labels:
        raise ValueError("--label does not apply: this model predicts an amount. Leave it out.")
    by_text = {str(label).casefold(): label for label in p.labels}
    by_text |= {str(label): label for label in p.labels}
    for text in (flags.label, flags.label.casefold(), f"{flags.label}.0"):
        if text in by_text:
            return p.replace(label=by_text[text])
    raise ValueError(
        f"--label: there is no class {flags.label!r}. {suggestion(flags.label, p.labels)}"
    )


def plain_units(p: Predictor) -> tuple[str, str] | None:
    """A heading and the units for a score's prediction as people think of it, if there is one."""
    adapter = bind(p).adapter
    if adapter.probability is not None:
        return "probability", "probability"
    return ("amount", "prediction") if adapter.link == "exp" else None


def require_label(p: Predictor) -> None:
    if p.labels and p.label is None:
        raise ValueError(f"Say which to explain with --label: one of {listing(p.labels, 20)}.")
