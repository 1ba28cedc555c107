"""Run the standard set, and lay it out."""

from dataclasses import replace
from typing import Any

from whyfit._audit.rows import note_weights
from whyfit._checks import Notes
from whyfit._masking.players import players_of
from whyfit._predictor.bound import BoundModel, provenance_of
from whyfit._records.provenance import Provenance
from whyfit._report import (
    calibration,
    checks,
    coefficients,
    decisions,
    performance,
    reliance,
    segments,
    shapes,
    weak_spots,
)
from whyfit._report.blocks import Grid
from whyfit._report.brief import Brief
from whyfit._report.cases import cases
from whyfit._report.curves import Curves, is_additive
from whyfit._report.plain_words import plain_notes, plainly
from whyfit._report.recourse import CHANGES
from whyfit._report.rendering import render
from whyfit._report.result import Report
from whyfit._report.scores import gather
from whyfit._results.wording import Wording
from whyfit._version import __version__

_NOTES_PER_FIGURE = 3


def build(brief: Brief, introduction: str, title: str | None = None) -> Report:
    check_wording(brief.subjects[0].model, brief.groups, brief.wording)
    title = title or f"Why the model predicts {brief.event(None)} as it does"
    note_weights(brief.subjects[0].model, brief.rows, brief.notes)
    scored = gather(brief)
    judged = [part.section(brief, scored) for part in (performance, calibration, decisions)]
    segmented, weak = (part.section(brief, scored) for part in (segments, weak_spots))
    if brief.only_first:
        brief = brief.explaining(scored.lead)
    labels = reliance.labels_to_explain(brief, scored.lead)
    curves = [Curves(brief, one, labels) for one in brief.subjects if is_additive(one)]
    linear = coefficients.blocks(brief)
    brief = brief.explaining(scored.lead)
    studies = [reliance.study(brief, subject, labels) for subject in brief.subjects]
    lead = studies[brief.subjects.index(scored.lead)]
    content = {
        "performance": [block for part in judged for block in part.blocks],
        "segments": segmented.blocks,
        "weak_spots": weak.blocks,
        "coefficients": linear,
        "reliance": reliance.blocks(brief, studies),
        # An additive model's own terms say exactly what these two methods would estimate.
        "curves": [block for one in curves for block in one.effects()],
        "effects": [] if all(map(is_additive, brief.subjects)) else shapes.effects(brief, lead),
        "interactions": [
            *(shapes.interactions(brief, one) for one in studies if not is_additive(one.subject)),
            *(one.interactions() for one in curves),
        ],
        "cases": cases(brief, lead.subject),
    }
    checked = checks.audit(brief, lead.subject, labels[0])
    parts = *judged, segmented, weak
    summary = (
        *(sentence for part in parts for sentence in part.sentences),
        reliance.sentence(brief, lead),
        checked.sentence,
    )
    html = render(
        "page.html",
        title=title,
        introduction=plainly(introduction),
        summary=summary,
        data_notes=plain_notes(brief.discreet(brief.notes)),
        brief=brief,
        lead=lead.subject,
        headlines=[part.headline for part in (*parts, checked) if part.headline],
        leading=reliance.leading(brief, lead),
        checked=checked,
        made=lead.overall.provenance,
        methods=_methods(brief),
        remarks=_remarks(brief),
        version=__version__,
        **content,
    )
    made = [one for records in brief.methods.values() for one in records]
    own = lead.overall.provenance
    provenance = replace(
        own,
        algorithm="report",
        exact=False,
        evaluations=sum(one.evaluations for one in made),
        notes=tuple(brief.discreet([*brief.notes, *(note for one in made for note in one.notes)])),
    )
    exact, notes = own.exact and not lead.overall.std_error.any(), brief.discreet(own.notes)
    overall = replace(lead.overall, provenance=replace(own, exact=exact, notes=tuple(notes)))
    return Report(title, summary, html, overall, provenance)


def check_wording(model: BoundModel, groups: Any, wording: Any) -> None:
    """Before the long work, and before any figure uses it."""
    players = players_of(model, groups, Notes())
    Wording(wording, model.schema, players.names, provenance_of(model, "report", exact=False))


def _methods(brief: Brief) -> Grid:
    def described(records: list[Provenance]) -> list[str]:
        methods = dict.fromkeys(str(one).replace("_", " ") for one in records)
        units = dict.fromkeys(brief.named(one.quantity, one) for one in records)
        return ["; ".join(list(methods)[:3]), "; ".join(list(units)[:3])]

    rows = [[*key, *described(records)] for key, records in brief.methods.items()]
    return Grid(["Figure", "Model", "Method", "Units"], rows, 4)


def _remarks(brief: Brief) -> list[str]:
    remarks: dict[str, str] = {}
    for (figure, model), records in brief.methods.items():
        notes = (note for one in records for note in one.notes if figure != CHANGES)
        for note in plain_notes(brief.discreet(notes))[:_NOTES_PER_FIGURE]:
            remarks.setdefault(note, f"{figure} ({model}): {note}")
    return list(remarks.values())
