"""From the flags of `explain` and `serve` to what is said of each row.

A notice is for one person. So --adverse and --recourse need reference rows that stand for the
population, and never take them from the file that is being explained.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from whyfit._cli.console import ShownNotes
from whyfit._cli.description import read_description
from whyfit._cli.flags import Flags
from whyfit._cli.models import Given, settled
from whyfit._cli.reference import BACKGROUND_CURE, ByRoutes, Reference, require_label, which_label
from whyfit._predictor.decisions import is_event, label_is_wanted, sounds_wanted
from whyfit._predictor.predictor import Predictor, bind
from whyfit._server.notices import NoticeOptions, Notices
from whyfit._shapley.routes import Options
from whyfit._table.files.reader import same_column


def given_for_notices(flags: Flags, notes: ShownNotes) -> tuple[Given, bool]:
    """The model with its files, and whether it is ``--label all``."""
    # New rows need not have the weights that the columns file names.
    given = Given(settled(flags, "group"), notes, bool(flags.weight or flags.background))
    given.flags, for_all = without_all(given.flags, given.model)
    return given, for_all


def without_all(flags: Flags, model: Any) -> tuple[Flags, bool]:
    """Whether it is ``--label all``, with no class of that name. The flags then name no label."""
    if flags.label != "all" or "all" in map(str, getattr(model, "classes_", ())):
        return flags, False
    if flags.threshold is not None or flags.adverse or flags.recourse:
        raise ValueError(
            "--threshold, --adverse and --recourse are about one class; name it with --label."
        )
    return replace(flags, label=None), True


def notices_for(
    reference: Reference,
    flags: Flags,
    names: Sequence[str],
    notes: ShownNotes,
    for_all: bool,
    serving: bool = False,
) -> Notices:
    """`names` are the files' columns. A long file is cheaper without an `Explainer`'s checks."""
    p = reference.predictor
    if not for_all:
        require_label(p, " Or pass --label all, for a line for each.")
    elif not p.labels:
        raise ValueError("--label does not apply: this model predicts an amount. Leave it out.")
    target = getattr(p.model, "target_", None) or flags.target
    said = read_description(flags, [*names, *filter(None, [target])], p.features)
    _check_decision(reference, flags, target, notes)
    if not flags.adverse:
        notes.add(reference.sentence)
    if (rule := bind(p).threshold()) is not None:
        notes.add(f"The decision is {_decision_words(p)} for a {rule}.")
    background = "borderline" if flags.adverse else None
    options = Options(background=background, groups=said.groups, random_state=flags.seed)
    explainer = reference.explainer(options) if serving else ByRoutes(reference.routes(options))
    chosen = NoticeOptions(
        reference.source,
        reasons=flags.reasons,
        adverse=flags.adverse,
        recourse=flags.recourse,
        every_label=for_all,
        wording=said.wording,
        protected=said.protected or (),
        constraints=said.constraints,
        seed=flags.seed,
    )
    return Notices(p, explainer, chosen)


def _check_decision(
    reference: Reference, flags: Flags, target: str | None, notes: ShownNotes
) -> None:
    model = bind(p := reference.predictor)
    for flag in (name for name in ("adverse", "recourse") if getattr(flags, name)):
        if model.threshold() is None and (flag == "adverse" or not model.adapter.classes):
            raise ValueError(f"--{flag} needs a cut-off; give --threshold.")
        if not reference.has_rows:
            need = "those just past the cut-off" if flag == "adverse" else "what is usual"
            raise ValueError(
                f"--{flag} needs rows that show {need}, and the model file holds none. DATA "
                f"cannot stand in, or a notice would depend on other rows. {BACKGROUND_CURE}"
            )
    if flags.label is None and (flags.adverse or flags.recourse):
        _announce_adverse(p, target, notes)
    elif flags.adverse and label_is_wanted(model):
        raise ValueError(
            f"With --adverse, --label names the adverse class, not {p.label!r}. Name the "
            "other class, and give --threshold as its probability."
        )


def _decision_words(p: Predictor) -> str:
    rule = bind(p).threshold()
    return repr(rule.label) if rule and bind(p).adapter.classes else "'above'"


def refuse_unused_weights(reference: Reference, given: Given) -> None:
    if (weight := given.flags.weight) is None or reference.made_up:  # summaries keep the fit's
        return
    if reference.source == "training counts":
        raise ValueError(f"--weight does not apply to the counts in trees. {BACKGROUND_CURE}")
    if given.background and not same_column(weight, given.background.names):
        name = given.background.path.name
        raise ValueError(f"--weight is for the rows to compare with, but {name} lacks {weight!r}.")


def _announce_adverse(p: Predictor, target: str | None, notes: ShownNotes) -> None:
    """Without --label, only an event such as 1 is taken to be adverse, and never in silence."""
    if p.labels and (sounds_wanted(target or "") or not is_event(p.labels)):
        raise ValueError(f"One class is the adverse decision. {which_label(p.labels)}")
    cure = " If it is the other class, name that with --label." * bool(p.labels)
    notes.insist(f"note: {_decision_words(p)} is taken as the adverse decision.{cure}")
