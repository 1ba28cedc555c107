"""Run every check on a model and its explanations."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyfit._audit import data_checks, explanation_checks, reference
from whyfit._audit.manipulation import manipulation
from whyfit._audit.protected import protected_check, require_truth
from whyfit._audit.result import Audit
from whyfit._audit.rows import independent, note_weights, plain_offsets, read_rows
from whyfit._checks import seed
from whyfit._losses.observed import Observed
from whyfit._masking.background import reference_clusters
from whyfit._masking.players import players_of
from whyfit._parallel import serial_blas
from whyfit._predictor.bound import provenance_of
from whyfit._predictor.predictor import Predictor

_REAL_ROWS = 2000
_ENOUGH_ROWS = 600
_MOST_CELLS = 500_000


def audit(
    p: Predictor,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    cv_groups: Any = None,
    protected: Any = None,
    groups: Any = None,
    random_state: int = 0,
) -> Audit:
    """Check whether a model's explanations can be trusted, and how it treats protected groups.

    Each check passes, warns or fails, and says what it found and what to do. One that has nothing
    to examine is skipped, and says why.

    - ``additivity``: the effects add up to a fresh prediction.
    - ``brute_force``: on a reduced problem they equal Shapley's formula.
    - ``stability``: the top reasons survive another seed and background.
    - ``correlation``: columns that go together, and should be read as a group.
    - ``off_manifold``: how many of the mixed rows behind the effects are unrealistic, and
      whether the model's answers on them matter.
    - ``manipulation``: whether the model treats made-up rows differently from real ones.
    - ``protected``: reliance on protected columns, and decision rates by group on real rows, at
      the predictor's threshold.
    - ``drift``: whether the rows are like the predictor's reference rows, column by column.

    All but ``protected`` work on samples, so the cost hardly grows with `X`: some tens of thousands
    of predictions for trees and linear models, and about 300,000 for others. A pass is evidence,
    not proof, and no statement about the law.

    Parameters
    ----------
    p, X, y
        The predictor, real rows, and optionally their true outcomes, which add the actual rates
        and the errors of each protected group.
    sample_weight
        Each row's weight in every rate and sample. Tests count the rows that were really seen.
    cv_groups
        A label for each row, such as its customer. Rows with one label count as one in the tests.
        By default, an identifier that repeats in `X`, or copies of rows, give the labels.
    protected
        Columns of `X`. The model need not take them.
    groups
        As in `shapley`.
    random_state
        The seed of all sampling.

    References
    ----------
    Slack, Hilgard, Jia, Singh and Lakkaraju (2020), Fooling LIME and SHAP.

    Examples
    --------
    >>> import numpy as np, whyfit as wf
    >>> X = np.random.default_rng(0).normal(size=(300, 3))
    >>> checks = wf.audit(wf.Predictor(lambda t: t[:, 0] + t[:, 1], X), X, protected="x0").checks
    >>> checks["additivity"].status, checks["protected"].status
    ('pass', 'fail')
    """
    every, names = read_rows(p, X, y, sample_weight, cv_groups, protected, seed(random_state))
    rows = every.without_weightless()
    note_weights(rows.model, rows, rows.model.notes)
    return run_checks(p, rows, names, groups)


def run_checks(
    p: Predictor, rows: Observed, protected: Sequence[str], groups: Any, made_up: bool = False
) -> Audit:
    """Reference rows that are `made_up` can be a background, but are no evidence of real rows."""
    (model, table), seed = rows.model.read(rows.table), rows.seed
    schema, values = model.schema, table.values
    require_truth(model, rows.y)
    players = players_of(model, groups)
    sources = [independent(values, rows.labels, rows.weights, seed)]
    if not made_up and not np.array_equal(values, model.data, equal_nan=True):
        sources.append(independent(model.data, reference_clusters(model), model.weights, seed))
    if reference.are_reference_rows(model, values):
        shifted = reference.same_rows()
    else:
        usual = model.data if made_up else sources[1]
        shifted = reference.drift_check(p, model, usual, sources[0], seed)
        shifted = reference.only_gross(shifted) if made_up else shifted
    offsets = plain_offsets(model)
    for own in sources:  # an offset's weight is fixed, so it shares no credit and hides no rule
        own[:, offsets] = model.data[0, offsets]
    source = sources[0] if len(sources[0]) >= min(_ENOUGH_ROWS, len(sources[-1])) else sources[-1]
    count = int(np.clip(_MOST_CELLS // len(schema), _ENOUGH_ROWS, _REAL_ROWS))
    real = source[np.random.default_rng(seed).permutation(len(source))[:count]]
    if source is not sources[0]:
        model.notes.add(
            "With few rows to audit, the checks on how the columns go together used the reference "
            "data."
        )
    trial = explanation_checks.run_trial(p, model, values, rows.uneven, players, seed)
    checks = {
        "additivity": explanation_checks.additivity(trial),
        "brute_force": explanation_checks.brute_force(trial),
        "stability": explanation_checks.stability(trial),
    }
    with serial_blas():
        found = data_checks.associations(schema, real, players, trial.reliance)
        checks["correlation"] = data_checks.correlation(
            schema, len(real), players, found, trial.reliance
        )
        checks["off_manifold"] = data_checks.off_manifold(model, real, players, found, seed)
    checks["manipulation"] = manipulation(model, sources, seed)
    checks["protected"] = protected_check(model, values, rows, protected, trial.reliance)
    checks["drift"] = shifted
    return Audit(checks, provenance_of(model, "audit", exact=False, seed=seed))
