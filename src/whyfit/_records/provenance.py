"""How a result was made."""

from dataclasses import dataclass
from typing import Any

from whyfit._checks import counted
from whyfit._records.record import Texts, record
from whyfit._version import __version__

_UNIT_WORDS = {
    "prediction": "prediction",
    "probability": "probability",
    "log_odds": "log-odds",
    "raw": "raw score",
}


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """How a result was made.

    Attributes
    ----------
    algorithm
        What ran. For Shapley values, the ``method`` that was used.
    units, label
        The predictor's units and label; None for a method that takes no model.
    removal
        What an unknown feature was taken to mean, where that applies.
    exact
        True if nothing was sampled or approximated.
    evaluations
        How many rows were sent to the model.
    background_size
        How many background rows were used.
    borderline
        With ``background="borderline"``, how many rows the borderline has; otherwise None.
    seed
        The ``random_state``, for a method that can sample.
    version
        The release of whyfit.
    notes
        What to know before trusting the result, including every `ReliabilityWarning`.
    link
        The function of the prediction that raw units are, such as ``"log"``, where it is known.
    threshold, threshold_in_units
        The probability of `label` above which the model decides for it, or a regressor's amount;
        and the same point in `units`. Each is None if no one number stands for the decision.
    decision
        The rule in words, such as ``probability of 'bad' above 8%``.
    target
        The name of the column that the model was fitted to, if the model kept it.
    difference
        True for ``p - q``. The numbers are then differences between two models in `units`.
    """

    algorithm: str
    units: str | None = None
    label: Any = None
    removal: str | None = None
    exact: bool = False
    evaluations: int = 0
    background_size: int | None = None
    seed: int | None = None
    version: str = __version__
    notes: tuple[str, ...] = ()
    link: str | None = None
    threshold: float | None = None
    threshold_in_units: float | None = None
    decision: str | None = None
    target: str | None = None
    borderline: int | None = None
    difference: bool = False

    @property
    def quantity(self) -> str:
        """The units and label in words, such as ``log-odds of 'bad'``."""
        words = _UNIT_WORDS.get(self.units or "", "")
        if self.link is not None:
            words = f"{self.link} of the prediction"
        if self.difference:
            words = f"difference in {words}"
        if self.label is None:
            return words
        if isinstance(self.label, str):
            return f"{words} of {self.label!r}"
        return f"{words} of label {self.label}"

    @property
    def in_factors(self) -> bool:
        """Whether the units are a logarithm, so that an effect multiplies the prediction."""
        return self.link == "log" and not self.difference

    @property
    def is_of_decisions(self) -> bool:
        """Whether the explained number is a classifier's 1 or 0, by the rule in `decision`."""
        is_amount = self.units != "prediction" or self.threshold_in_units is not None
        return self.decision is not None and not is_amount

    @property
    def amount(self) -> str:
        """What plots and sentences speak of: under a log link the prediction, else `quantity`."""
        return self.quantity.removeprefix("log of the ") if self.in_factors else self.quantity

    @property
    def effect_on(self) -> str:
        """An effect in words, such as ``effect on the log-odds of 'bad'``."""
        return f"{'factor' if self.in_factors else 'effect'} on the {self.amount}"

    def __str__(self) -> str:
        algorithm = "all coalitions" if self.algorithm == "exact" else self.algorithm
        parts = [algorithm, self.removal, "exact" if self.exact else "estimated"]
        if self.background_size is not None:
            kind = "borderline" if self.borderline else "background"
            parts.append(counted(self.background_size, f"{kind} row"))
        if self.is_of_decisions:
            parts.append(f"decided by {self.decision}")
        if self.seed is not None and not self.exact:
            parts.append(f"seed {self.seed}")
        return ", ".join(dict.fromkeys(part for part in parts if part))


record(
    Provenance,
    "Provenance",
    algorithm=str,
    units=str | None,
    label=Any,
    removal=str | None,
    exact=bool,
    evaluations=int,
    background_size=int | None,
    seed=int | None,
    version=str,
    notes=Texts,
    link=str | None,
    threshold=float | None,
    threshold_in_units=float | None,
    decision=str | None,
    target=str | None,
    borderline=int | None,
    difference=bool,
)
