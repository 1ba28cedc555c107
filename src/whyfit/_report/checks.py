"""The audit, in words for a reader who does not run the program."""

import re
from typing import Any, NamedTuple

from whyfit._audit.audit import run_checks
from whyfit._checks import counted
from whyfit._predictor.predictor import bind
from whyfit._report.blocks import Headline
from whyfit._report.brief import Brief, Subject, in_words
from whyfit._report.plain_words import QUOTED, plainly

# For each check: what it asks, and its topic in the summary.
_WORDS = {
    "additivity": ("Do the parts add up to the model's answer?", "effects adding up"),
    "brute_force": (
        "Does a slow, direct calculation give the same parts?",
        "agreement with a direct calculation",
    ),
    "stability": ("Do the reasons stay the same on a second try?", "the stability of the reasons"),
    "correlation": ("Can each column's effect be read by itself?", "columns that go together"),
    "off_manifold": (
        "Do the explanations rest on realistic rows?",
        "unrealistic rows behind the explanations",
    ),
    "manipulation": (
        "Does the model treat real and made-up rows alike?",
        "signs of manipulation",
    ),
    "protected": ("Are protected groups treated alike?", "protected columns"),
    "drift": ("Are these rows like the reference rows?", "rows unlike the reference rows"),
}
_STATUS = {"fail": "Failed", "warn": "Caution", "pass": "Passed", "skip": "Not run"}
_NEXT_COLUMN = re.compile(  # where the check of protected columns turns to another, or to advice
    rf"(?<=\.) (?=The model (?:is not given|uses {QUOTED}[: ])|Changing |Every row |Have someone)"
)


class Finding(NamedTuple):
    status: str
    verdict: str
    question: str
    answer: list[str]  # in paragraphs


class Checked(NamedTuple):
    headline: Headline
    sentence: str
    scope: str
    findings: list[Finding]  # the worst first


def audit(brief: Brief, lead: Subject, label: Any) -> Checked:
    p = lead.p.replace(label=label)
    rows = brief.rows._replace(model=bind(p))
    found = run_checks(p, rows, brief.protected or (), brief.groups, brief.made_up)
    made = brief.made("Audit", lead, found).provenance
    names = {s: [n for n, check in found.checks.items() if check.status == s] for s in _STATUS}
    rule = rows.model.threshold()

    def answer(name: str) -> list[str]:
        text = re.sub(r"^Not checked: | \(largest gap \S+\)", "", found.checks[name].message)
        text = plainly(text[:1].upper() + text[1:]).replace(f" ({rule})", "")  # the scope says it
        text = text.replace(f"the decision {label!r}", f"deciding for {brief.event(label)}")
        return [brief.reworded(part) for part in _NEXT_COLUMN.split(brief.named(text, made))]

    findings = [Finding(s, _STATUS[s], _WORDS[n][0], answer(n)) for s in _STATUS for n in names[s]]
    only = f" of {brief.event(label)} alone" * (len(lead.classes) > 2)
    scope = f"These checks are on the {lead.name}, and on its explanations of {brief.event(label)}."
    scope += " The other classes were not audited." * bool(only)
    scope += f" {brief.decision(lead)}" * bool(brief.protected)
    ran = len(findings) - len(names["skip"])
    if not ran:
        text = "The audit had too little to examine, so it ran no check."
        return Checked(
            Headline("skip", "No check could be run", "", "audit"), text, scope, findings
        )
    title = f"The audit{only} passed {len(names['pass'])} of {counted(ran, 'check')}"
    detail = " ".join(
        f"It {verb} {in_words([_WORDS[name][1] for name in names[status]])}."
        for status, verb in (("fail", "failed on"), ("warn", "warns about"))
        if names[status]
    )
    left = len(names["skip"]) - (not brief.protected)
    skipped = f"It skipped {left} more, with too little to examine. " * bool(left)
    skipped = (skipped + "No column was named as protected." * (not brief.protected)).strip()
    sentence = " ".join(filter(None, [f"{title}.", detail, skipped]))
    if names["fail"]:
        title = f"The audit{only} failed {len(names['fail'])} of {counted(ran, 'check')}"
    headline = Headline(findings[0].status, title, detail or skipped, "audit")
    return Checked(headline, sentence, scope, findings)
