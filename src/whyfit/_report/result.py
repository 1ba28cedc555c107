"""The standard set of explanations, as one page."""

import html
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whyfit._files import PathLike, write_text
from whyfit._records.provenance import Provenance
from whyfit._records.record import Texts, record
from whyfit._records.result import Result
from whyfit._results.importance import Importance


@dataclass(frozen=True, eq=False, repr=False)
class Report(Result):
    """One offline HTML page about a model.

    Attributes
    ----------
    title, summary
        The page's title, and the plain sentences that it opens with.
    html
        The whole page.
    importance
        The leading model's mean absolute Shapley values, which `to_frame` and `plot` give.
    """

    title: str
    summary: tuple[str, ...]
    html: str
    importance: Importance
    provenance: Provenance

    def save(self, path: PathLike) -> None:
        """Write the page, atomically. A name that ends in ``.json`` gets JSON for `whyfit.load`."""
        if Path(path).suffix.lower() == ".json":
            super().save(path)
        else:
            write_text(path, self.html)

    def to_frame(self) -> Any:
        return self.importance.to_frame()

    def plot(self, *, kind: str | None = None, ax: Any = None) -> Any:
        return self.importance.plot(kind=kind, ax=ax)

    def _heading(self) -> str:
        return "\n".join([self.title, *self.summary, "Read it all with .save('report.html')."])

    def _overview(self) -> Mapping[str, Any]:
        return {}

    def _repr_html_(self) -> str:
        return (
            f'<iframe title="{html.escape(self.title)}" sandbox="allow-scripts" '
            f'style="width:100%;height:640px;border:0" srcdoc="{html.escape(self.html)}"></iframe>'
        )


record(
    Report,
    "Report",
    title=str,
    summary=Texts,
    html=str,
    importance=Importance,
    provenance=Provenance,
)
