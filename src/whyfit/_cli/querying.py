"""`whyfit sql`: a saved model as one query."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from whyfit._checks import listing, one_of, whole_number
from whyfit._cli.console import ShownNotes
from whyfit._cli.description import read_codes, with_settings
from whyfit._cli.flags import Flags
from whyfit._cli.reference import predictor, require_label, which_label
from whyfit._cli.roles import ROLES
from whyfit._files import replacing, writable
from whyfit._linear.table.base import TableModel
from whyfit._loading import load
from whyfit._predictor.model_files import loading
from whyfit._sql.dialects import DIALECTS


def run(flags: Flags, output: Path | None, notes: ShownNotes) -> None:
    if not (flags.table and flags.dialect):
        raise ValueError(f"Name the --table to score, and a --dialect: one of {listing(DIALECTS)}.")
    one_of("--dialect", flags.dialect, tuple(DIALECTS))
    if output is not None:
        replace(flags, model=flags.saved).refuse_overwriting(writable(output))
    model = load(flags.saved) if loading.kind_of(flags.saved) == "whyfit" else None
    if not isinstance(model, TableModel):
        raise ValueError(f"{flags.saved} holds no model of whyfit's own; `whyfit fit` makes one.")
    table, options = (*(flags.schema or ()), flags.table), _reasons(model, flags, notes)
    text = model.to_sql(table, dialect=flags.dialect, prefix=flags.prefix, **options) + "\n"
    if output is None:
        sys.stdout.buffer.write(text.encode())  # or Windows would change a level's line breaks
        return
    with replacing(output) as stream:
        stream.write(text.encode())
    notes.say(f"Wrote {output}.")


def _reasons(model: TableModel[Any], flags: Flags, notes: ShownNotes) -> dict[str, Any]:
    if flags.threshold and not flags.adverse:
        raise ValueError("--threshold says which rows get reasons under --adverse; add that.")
    if not whole_number("--reasons", flags.codes, minimum=0):
        if flags.adverse or flags.label:
            raise ValueError("--adverse and --label are for reason codes; add --reasons 4.")
        return {}
    if (rows := model._reference()) is None:
        raise ValueError(f"{flags.saved} holds no summary of its training rows; fit it again.")
    fit = model._fitted()
    flags = with_settings(flags, *ROLES, "family", "power", *["threshold"] * (not flags.adverse))
    if flags.label is None and hasattr(fit, "good"):
        flags = replace(flags, label=str(fit.classes[1 - fit.good]))
    if flags.adverse and flags.label is None and fit.classes is not None:
        raise ValueError(f"One class is the adverse decision. {which_label(fit.classes.tolist())}")
    require_label(p := predictor(model, rows, flags))
    said, skipped = read_codes(flags, p.features)
    if skipped:
        notes.add(f"The model has no column {listing(skipped)}, so those entries are skipped.")
    options = {"reasons": flags.codes, "label": p.label}
    if flags.adverse:
        if p.threshold is None:
            raise ValueError("--adverse needs a cut-off; give --threshold.")
        options |= {"direction": "raises", "background": "borderline", "threshold": p.threshold}
    return options | {"wording": said.wording, "groups": said.groups}
