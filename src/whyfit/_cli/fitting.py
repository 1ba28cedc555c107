"""`whyfit fit`."""

import sys
from pathlib import Path
from typing import Any

from whyfit._checks import counted
from whyfit._cli.console import ShownNotes, one_line
from whyfit._cli.flags import Flags
from whyfit._cli.screening import Labelled, read_for_fitting
from whyfit._files import is_standard_output, writable
from whyfit._linear.table.fit_linear import fit_linear
from whyfit._table import Schema, make_frame, show_number
from whyfit._table.files.reader import find_column
from whyfit._table.files.writer import write


def fit_penalised(data: Labelled, flags: Flags, **options: Any) -> Any:
    return fit_linear(
        data.table,
        make_frame({data.target.name: data.y})[data.target.name],
        task="classification" if data.has_classes else "regression",
        special=_special_codes(flags.special or [], data.table.schema),
        cv_groups=data.customers,
        random_state=flags.seed,
        **options,
    )


def _special_codes(given: list[str], schema: Schema) -> dict[str, list[Any]] | None:
    """From ``months=-7,-8``. With nothing after the sign, the column has no codes."""
    codes: dict[str, list[Any]] = {}
    for entry in given:
        wanted, sign, listed = entry.rpartition("=")
        if not sign:
            raise ValueError(f"--special takes COLUMN=CODES, such as months=-7,-8; got {entry!r}.")
        name = find_column(wanted, schema.names, "--special")
        read = str.strip if schema.columns[schema.position(name)].is_temporal else float
        try:
            codes.setdefault(name, []).extend(map(read, filter(str.strip, listed.split(","))))
        except ValueError:
            raise ValueError(
                f"--special: {listed!r} must be numbers with commas between."
            ) from None
    return codes or None


def run(flags: Flags, output: Path, notes: ShownNotes) -> None:
    flags.refuse_overwriting(output := writable(output))
    data = read_for_fitting(flags, notes)
    mix = {} if flags.l1_ratio is None else {"l1_ratio": flags.l1_ratio}
    model = fit_penalised(data, flags, rule=flags.rule, **mix)
    model.save(output)
    notes.say(
        f"Wrote {output}: {model.n_nonzero_:,} of {counted(model.n_features_in_, 'column')} kept, "
        f"from {counted(len(data.table), 'row')}, at alpha {show_number(model.alpha_)}."
    )
    classes = list(getattr(model, "classes_", ()))
    if len(classes) == 2:
        notes.say(f"Effects are on the log-odds of {data.target.name} = {classes[1]}.")
    if is_standard_output(output):
        return  # the summary would spoil the JSON
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    summary = model.summary()
    if sys.stdout.isatty():
        shown = summary.astype(object).where(summary.notna(), "")
        text = shown.map(
            lambda cell: show_number(cell) if isinstance(cell, float) else one_line(cell)
        )
        print(text.to_string(index=False))
    else:
        write([summary], sys.stdout.buffer, "csv", (), notes)
