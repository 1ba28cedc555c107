"""The smallest perturbation that flips each row's decision."""

from dataclasses import replace
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import counted, listing, seed, whole_number
from whyfit._examples.constraints import Constraints
from whyfit._examples.recourse.goals import Decision, goal_of
from whyfit._examples.recourse.limits import Limits
from whyfit._examples.recourse.profile import Profile, profile_of
from whyfit._examples.recourse.solving import solve
from whyfit._examples.recourse.space import Space
from whyfit._examples.recourse.telling import changes_of, cost_in_words
from whyfit._model.bound import BoundModel
from whyfit._model.predictor import Predictor, bind
from whyfit._parallel import track
from whyfit._removal.record import provenance_of
from whyfit._results.examples import Examples
from whyfit._table import Table, show_number

_REACH = 10.0  # lengths of a column's range, beyond each end of it


def adversarial_examples(
    p: Predictor,
    X: Any,
    *,
    goal: Any = None,
    constraints: Constraints | None = None,
    budget: int = 5_000,
    random_state: int = 0,
) -> Examples:
    """For each row, the smallest perturbation that flips the model's decision.

    Its size measures how robust the decision is. This is `counterfactuals` with no regard for
    realism: numbers may go ten times the length of the data's range beyond it, though whole
    numbers stay whole. The search, its `budget` for each row and the cost are the same. Where
    ``optimal`` is false a smaller perturbation may exist, so the decision may be more fragile than
    it looks.

    Parameters
    ----------
    goal
        For a model with no decision, the ``(low, high)`` that counts as flipped.
    constraints
        What an adversary could change, and at what cost.

    Returns
    -------
    Examples
        In the order of `X`, with sizes in ``scores``. Rows that were not flipped are left out and
        named in a note; ``details["position"]`` places the others in `X`.

    References
    ----------
    Kantchelian, Tygar and Joseph (2016), "Evasion and hardening of tree ensemble classifiers".

    Examples
    --------
    >>> import pandas as pd, whyfit as wf
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X = pd.DataFrame({"age": [20, 30, 41, 50]})
    >>> p = wf.Predictor(DecisionTreeClassifier().fit(X, [0, 0, 1, 1]), X)
    >>> wf.adversarial_examples(p, X).rows["age"].tolist()
    [36, 36, 35, 35]
    """
    work, state = whole_number("budget", budget), seed(random_state)
    model, table = bind(p).read(X)
    profile = profile_of(model)
    limits = Limits(constraints, model.schema, profile, _reach(model, profile))
    found, names, missed, proved = [], [], [], []
    for at in track(range(len(table)), "Perturbing rows"):
        space = Space(model.schema, table.values[at], limits)
        aim = goal_of(model, space.row, goal, towards_label=False)
        answers = solve(aim, space, profile, 1, work, state)
        names += answers.algorithm.split(" and ")
        proved.append(answers.proved)
        if not len(answers.rows):
            missed.append(at)
            continue
        row, speaker = answers.rows[0], model
        if isinstance(aim, Decision) and model.label is None:
            speaker = replace(model, label=model.adapter.classes[aim.position])
            model.notes.add("Each prediction is for the class that the row had before.")
        before, after = speaker.predict(np.array([space.row, row]))
        found.append((at, row, float(space.costs(row)), before, after, changes_of(space, row)))
    places, rows, sizes, before, after, changes = zip(*found, strict=True) if found else [()] * 6
    positions, proofs = np.array(places, np.int64), np.array(proved)
    if missed:
        model.notes.add(
            f"Left out: {counted(len(missed), 'row')} that could not be flipped (positions "
            f"{listing(missed)}); for {proofs[missed].sum():,} of them it was proved impossible."
        )
    title = f"The smallest perturbations that {'flip each decision' if goal is None else aim}"
    if found:
        title += f"\nMedian size {show_number(np.median(sizes))}; least {show_number(min(sizes))}."
    algorithm = " and ".join(dict.fromkeys(names))
    return Examples(
        Table(np.reshape(rows, (-1, len(model.schema))), model.schema, table.take(positions).index),
        np.array(after),
        np.array(sizes),
        proofs[positions],
        provenance_of(model, algorithm, exact=bool(proofs.all()), seed=state),
        cost_in_words(constraints),
        changes,
        {"before": np.array(before), "position": positions},
        title,
        "size",
    )


def _reach(model: BoundModel, profile: Profile) -> float:
    """Nothing beyond the data for a model that fails there, as one that takes logarithms does."""
    space = Space(model.schema, model.data[0], Limits(None, model.schema, profile, _REACH))
    ends: Floats = np.tile(space.row, (2, 1))
    for at in space.movable:
        if space.axes[at].levels is None:
            ends[:, at] = space.axes[at].low, space.axes[at].high
    if model.label is None and model.adapter.labels:
        model = replace(model, label=model.adapter.labels[0])
    try:
        with np.errstate(all="ignore"):
            model.predict(ends)
    except ValueError:
        model.notes.add(
            "The model fails far outside the data, so numbers kept to the data's range."
        )
        return 0.0
    return _REACH
