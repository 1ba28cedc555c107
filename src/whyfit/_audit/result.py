"""Checks on a model and its explanations."""

import textwrap
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from whyfit._checks import one_of
from whyfit._records.provenance import Provenance
from whyfit._records.record import record
from whyfit._records.result import Result
from whyfit._table import make_frame

Status = Literal["pass", "warn", "fail", "skip"]


@dataclass(frozen=True)
class Check:
    """What one check found and what to do. `figures` holds the numbers behind the message."""

    status: Status
    message: str
    figures: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Result):
    """Checks on a model and its explanations.

    Attributes
    ----------
    checks
        By name, an object with a ``status`` (``"pass"``, ``"warn"``, ``"fail"``, or ``"skip"`` if
        it had nothing to examine), a ``message``, and the ``figures`` that it rests on.
    """

    checks: Mapping[str, Check]
    provenance: Provenance

    def to_frame(self) -> Any:
        """One row per check: check, status, message."""
        return make_frame(dict(self._overview()))

    def plot(self, *, kind: str | None = None, ax: Any = None) -> Any:
        """Draw each check's status beside its main finding, and return the axes."""
        from whyfit._audit.plot import checklist

        one_of("kind", "checklist" if kind is None else kind, ("checklist",))
        names, statuses, messages = self._overview().values()
        findings = [message.partition(". ")[0].rstrip(".") + "." for message in messages]
        return checklist(names, statuses, findings, self._heading(), ax)

    def _heading(self) -> str:
        counts = Counter(check.status for check in self.checks.values())
        tally = ", ".join(f"{counts[status]} {status}" for status in ("pass", "warn", "fail"))
        tally += f", {counts['skip']} skipped" * bool(counts["skip"])
        return f"Audit of the {self.provenance.quantity}: {tally}"

    def _overview(self) -> Mapping[str, Any]:
        return {
            "check": list(self.checks),
            "status": [check.status for check in self.checks.values()],
            "message": [check.message for check in self.checks.values()],
        }

    def __repr__(self) -> str:
        lines = [self._heading()]
        for name, check in self.checks.items():
            lines.append(f"{check.status.upper()}  {name}")
            lines.append(textwrap.indent(textwrap.fill(check.message, 92), " " * 6))
        return "\n".join([*lines, *self._cells()[2]])


record(Check, "Check", status=Status, message=str, figures=Mapping[str, Any])
record(Audit, "Audit", checks=Mapping[str, Check], provenance=Provenance)
