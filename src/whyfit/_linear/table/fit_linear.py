"""`fit_linear`: choose the estimator that suits the target, and fit it."""

from typing import Any

from whyfit._linear.table.base import wants_classes
from whyfit._linear.table.model import TableClassifier, TableRegressor


def fit_linear(
    X: Any,
    y: Any,
    *,
    task: str = "auto",
    family: str = "auto",
    power: float = 1.5,
    offset: Any = None,
    exposure: Any = None,
    l1_ratio: Any = 0.9,
    penalty_factor: Any = None,
    monotone: Any = None,
    cv: Any = 5,
    rule: str = "min",
    categorical: Any = None,
    special: Any = None,
    min_rows: int | None = None,
    bootstrap: int = 0,
    sample_weight: Any = None,
    cv_groups: Any = None,
    random_state: int = 0,
) -> TableRegressor | TableClassifier:
    """Fit a cross-validated elastic net to a table as it is: text, gaps, dates and all.

    Numbers are standardised, gaps filled and marked, rare levels pooled, and dates split into a
    trend and cycles, all inside each fold. A group penalty keeps or drops a categorical column
    whole. The cost is that of ``cv + 1`` paths of at most 61 penalties each.

    The effects are shrunk towards zero, and each holds the other columns fixed. Of two columns
    that say the same, either may be kept; `bootstrap` shows how firm the choice is.

    Parameters
    ----------
    X, y
        A pandas, polars or Arrow frame or a 2-D array, and one target for each row.
    task
        ``"regression"`` or ``"classification"``. ``"auto"`` takes as classes: text, booleans,
        categories and two whole numbers. Counts, ratings and other numbers are amounts.
    family, power
        ``"gaussian"``, ``"binomial"``, ``"multinomial"`` or, with a log link, ``"poisson"``
        (counts), ``"gamma"`` (positive amounts) or ``"tweedie"`` (amounts with zeros, with `power`
        from 1 to 2). ``"auto"`` is Poisson if there is an exposure, and else follows `task`.
    offset, exposure
        A column of `X`, which later rows carry too. The offset, or the log of the exposure, adds to
        the score, and gets no coefficient. With an exposure, `y` is the count and not the rate.
    l1_ratio
        The lasso's share of the penalty, from 0 to 1, or a list to choose from.
    penalty_factor
        A multiple of the penalty, by column: ``{"age": 0}`` keeps that column in, unshrunk.
    monotone
        ``{"income": -1}`` says that the score never rises with that column, and 1 that it never
        falls. A column that goes the other way is dropped. Gaps and codes keep their own effects.
        With two classes the score is the second's, in sorted order: "good", of "bad" and "good".
    cv
        A number of shuffled (for classes, stratified) folds, or any scikit-learn splitter.
    rule
        ``"min"`` takes the alpha with the least held-out loss, ``"1se"`` the largest within one
        standard error of that.
    categorical
        Columns whose numbers, or dates in text, are only labels.
    special
        Values that are codes, not amounts, by column: ``{"months": [-7, -8]}``. Each gets its own
        effect, like a gap. In the columns that it does not name, evident codes are found: a few
        heavily repeated values set apart from the rest. ``False`` finds none.
    min_rows
        Levels with fewer rows are pooled. The default is 5, and less below 100 rows.
    bootstrap
        How many resamples to refit for the summary's ``selection_frequency``.
    sample_weight
        A weight for each row.
    cv_groups
        A label for each row; rows with the same label share a fold and are resampled together.
        By default these are the rows of one customer, where an identifier repeats or rows are
        copies. It is what scikit-learn's splitters, and the estimator's `fit`, call ``groups``.
    random_state
        Seeds the folds and the resamples.

    Returns
    -------
    A fitted scikit-learn estimator that takes raw tables, with `summary`, `plot_path`, `plot_cv`
    and `save`, and the attributes ``alpha_``, ``l1_ratio_``, ``dual_gap_``, ``alphas_``,
    ``loss_path_``, ``family_``, ``intercept_``, ``selected_columns_``, ``n_nonzero_`` (how many
    columns it kept) and ``special_`` (the codes, by column).

    References
    ----------
    Yuan and Lin (2006), Model selection and estimation in regression with grouped variables.

    Examples
    --------
    >>> import numpy as np, pandas as pd, whyfit as wf
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"area": rng.uniform(30, 120, 300), "town": rng.choice(["A", "B"], 300)})
    >>> y = 2 * X["area"] + 40 * (X["town"] == "B") + rng.normal(size=300)
    >>> model = wf.fit_linear(X, y)
    >>> model.selected_columns_
    ['area', 'town']
    >>> round(float(model.summary().set_index("column").loc["area", "effect"]), 1)
    2.0
    """
    model = (TableClassifier if wants_classes(y, task, family, exposure) else TableRegressor)(
        family=family,
        power=power,
        offset=offset,
        exposure=exposure,
        l1_ratio=l1_ratio,
        penalty_factor=penalty_factor,
        monotone=monotone,
        cv=cv,
        rule=rule,
        categorical=categorical,
        special=special,
        min_rows=min_rows,
        bootstrap=bootstrap,
        random_state=random_state,
    )
    return model.fit(X, y, sample_weight, cv_groups)
