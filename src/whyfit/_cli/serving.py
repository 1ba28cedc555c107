"""`whyfit serve` and `whyfit demo --serve`."""

import ctypes
import gc
import importlib.util
import ipaddress
import os
import re
import secrets
import signal
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import quote

from whyfit._checks import Notes, counted, whole_number
from whyfit._cli import reporting, roles, screening
from whyfit._cli.console import ShownNotes
from whyfit._cli.description import read_description, with_settings
from whyfit._cli.flags import Flags
from whyfit._cli.notices import given_for_notices, notices_for, refuse_unused_weights, without_all
from whyfit._cli.reference import Reference
from whyfit._predictor.adapters.objectives import target_name
from whyfit._predictor.predictor import bind
from whyfit._report import page
from whyfit._report.scores import gather
from whyfit._server.cells import CellReader
from whyfit._server.identifiers import Identifiers
from whyfit._server.service import Service
from whyfit._table import Column
from whyfit._table.files.reader import Reading, TableFile, find_column, same_column

_PORT = 8000
_SHORTEST_SAFE_TOKEN = 16


class _Loaded(NamedTuple):
    flags: Flags
    for_all: bool
    reference: Reference
    file: TableFile
    identifiers: Identifiers | None
    names: list[str]  # of all the files' columns
    frame: Any
    known: dict[str, Column]
    about: str
    report: Callable[[], str]


def run(flags: Flags, notes: ShownNotes) -> None:
    if absent := [name for name in ("starlette", "uvicorn") if not importlib.util.find_spec(name)]:
        raise ImportError(
            f"Serving needs {' and '.join(absent)}, which whyfit's 'serve' extra has: "
            f"pip install {' '.join(absent)}"
        )
    from whyfit._server.guard import is_host_name
    from whyfit._server.listening import listening, running

    stated, host = _stated_token(notes), flags.host or "127.0.0.1"
    token, port = stated or secrets.token_urlsafe(24), _PORT if flags.port is None else flags.port
    if not 0 <= port < 2**16:
        raise ValueError(f"--port must be from 1 to 65535, or 0 for any free one; got {port}.")
    for name in flags.allow_host or ():
        if not is_host_name(name):
            raise ValueError(
                f"--allow-host takes a name such as loans.example, without a scheme, port or "
                f"wildcard; got {name!r}."
            )
    with listening(host, port) as listener:  # first, so that a port in use costs no wait
        if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
            notes.insist(
                "note: Other machines can reach this address, and plain HTTP hides neither the "
                "token nor the rows. Put a proxy with TLS in front of it."
            )
        service = service_for(flags, notes)
        _give_back_memory()
        with (
            suppress(KeyboardInterrupt),
            running(service, token, listener, [host, *(flags.allow_host or ())]) as address,
        ):
            for one in (signal.SIGINT, signal.SIGTERM):
                signal.signal(one, signal.default_int_handler)
            notes.say(f"Serving {counted(len(service), 'row')}. Ctrl-C stops it. Open this link:")
            # A token that outlives the process is kept out of any log.
            print(f"{address}/?token={'$WHYFIT_TOKEN' if stated else quote(token)}", flush=True)
            while True:
                time.sleep(60)
    notes.say("Stopped.")


def _give_back_memory() -> None:
    """Reading a long file frees more than its table takes, and glibc would keep that for good."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _stated_token(notes: ShownNotes) -> str:
    token = os.environ.get("WHYFIT_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise ValueError("WHYFIT_TOKEN must fit in a header: use ASCII, without any space.")
    if 0 < len(token) < _SHORTEST_SAFE_TOKEN:
        notes.insist(
            f"note: WHYFIT_TOKEN is short enough to guess. Use {_SHORTEST_SAFE_TOKEN} random "
            "characters or more, or unset it."
        )
    return token


def service_for(flags: Flags, notes: ShownNotes) -> Service:
    whole_number("--reasons", flags.reasons, minimum=0)
    if flags.model is None and flags.target is None:
        raise ValueError("Name a model with --model, or the column to fit one to with --target.")
    with redirect_stdout(sys.stderr):  # LightGBM, for one, prints its warnings
        own = (_fitted if flags.model is None else _given)(replace(flags, serve=True), notes)
        flags, p = own.flags, own.reference.predictor
        copied = list(dict.fromkeys(find_column(n, own.file.names, "--id") for n in flags.id or ()))
        undecided = flags.threshold is None and not (flags.adverse or flags.recourse)
        for_all = own.for_all or (bool(p.labels) and p.label is None and undecided)
        notices = notices_for(own.reference, flags, own.names, notes, for_all, serving=True)
        columns = [own.known.get(one.name, one) for one in bind(p).schema.columns]
        target = flags.target or target_name(p.model)
        said = read_description(flags, [*own.names, target or ""], p.features, target)
        # A slip in either would otherwise show only on each row's page.
        page.check_wording(bind(p), said.groups, said.wording)
        notices.constraints  # noqa: B018
        return Service(
            notices,
            CellReader(columns, own.file.options),
            own.frame,
            own.identifiers or Identifiers.numbered(own.frame.index),
            title=flags.data.name,
            target=said.target_label or target,
            about=(own.about, own.reference.sentence),
            copied=copied,
            report=own.report,
        )


def _identifiers(file: TableFile, flags: Flags) -> Identifiers | None:
    if not (names := [find_column(name, file.names, "--id") for name in flags.id or ()]):
        return None
    name = names[0]
    found = Identifiers(name, (part[name] for part in file.written([name])))
    found.require_distinct(file.path)
    return found


def _given(flags: Flags, notes: ShownNotes) -> _Loaded:
    given, for_all = given_for_notices(flags, notes)
    file, ids = given.file, _identifiers(given.file, flags)
    parts: list[Any] = []
    sample, reading = given.sample(file, parts)
    reference = given.reference(sample)
    refuse_unused_weights(reference, given)
    # As with weights, new rows need not have the groups that the columns file names.
    p, group = reference.predictor, same_column(with_settings(flags).group or "", file.names)
    judged = roles.resolved(replace(given.flags, group=group), given.names, given.inputs)
    if p.labels and p.label is None and not (bind(p).adapter.classes or flags.target):
        judged = replace(judged, label=str(p.labels[0]))  # a report is of one amount
    reporting.check_ahead(given, judged, p)

    def report() -> str:
        brief, introduction = reporting.given_model(judged, quiet := ShownNotes(quiet=True))
        return page.build(replace(brief, notes=Notes(quiet)), introduction).html

    assert flags.model is not None
    frame, about = reading.whole(parts)[given.inputs], f"The model is that of {flags.model.name}."
    return _Loaded(
        given.flags, for_all, reference, file, ids, given.names, frame, given.known, about, report
    )


def _fitted(flags: Flags, notes: ShownNotes) -> _Loaded:
    """The model that the report would explain."""
    flags, for_all = without_all(with_settings(flags), None)
    file, flags = screening.opened(flags, notes)
    ids = _identifiers(file, flags)  # a slip shows before the long fit
    flags = replace(flags, target=find_column(flags.target or "", file.names, "--target"))
    brief, introduction = reporting.own_models(file, flags, notes)
    with notes.silenced():
        lead = gather(replace(brief, methods={}, notes=Notes())).lead
    model = bind(lead.p)
    known = {column.name: column for column in model.schema.columns}
    frame = Reading(file, Notes(), only=list(known), known=known, drop=()).whole()
    rows = counted(len(model.data), "row")
    about = (
        f"The {lead.name} was chosen of three that were fitted to {rows} of {flags.data.name}. "
        "It will do worse on new rows than on those."
    )
    notes.say(about)
    reference = Reference(lead.p, "training rows", "Rows are compared with its training rows.")
    on_data = Notes(notes)

    def report() -> str:
        return page.build(replace(brief, notes=on_data), introduction).html

    return _Loaded(flags, for_all, reference, file, ids, file.names, frame, {}, about, report)
