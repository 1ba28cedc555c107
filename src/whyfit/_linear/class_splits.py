"""The folds of a search that may be over classes: the logistic models and `fit_linear`."""

import numbers
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from whyfit._arrays import Array, Ints
from whyfit._checks import counted, warn, whole_number
from whyfit._kernels.logistic.loss import Loss
from whyfit._table import read_vector


def splits_of(cv: Any, X: Any, values: Array, loss: Loss, groups: Any, seed: int) -> Any:
    """A number of folds deals out shuffled rows, class by class, or else whole groups."""
    cv = 5 if cv is None else cv
    if not isinstance(cv, numbers.Number):
        return check_cv(cv).split(X, values, groups)
    count, generator = whole_number("cv", cv, minimum=2), np.random.default_rng(seed)
    if groups is None:
        units: Ints = np.arange(len(values))
    else:
        units = np.unique(read_vector(groups, len(values), "groups"), return_inverse=True)[1]
    order = generator.permutation(units.max() + 1)
    if len(order) < count:
        have = counted(len(order), "row" if groups is None else "group")
        raise ValueError(f"{have} cannot fill cv={count} folds; pass more, or a smaller cv.")
    if loss.classes and groups is None:
        order = order[np.argsort(loss.targets[order], kind="stable")]
    fold = (np.argsort(order) % count)[units]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(count)]


def usable_splits(splits: Any, loss: Loss) -> list[tuple[Ints, Ints]]:
    """The splits without rows of no weight, or held-out rows of a class that was not trained on.

    Such a row would add the same huge loss at every alpha.
    """
    usable, every = [], np.arange(len(loss.targets))
    for split in splits:
        train, test = (rows[loss.weights[rows] > 0] for rows in (every[part] for part in split))
        if loss.classes:
            trained = np.unique(loss.targets[train])
            test = test[np.isin(loss.targets[test], trained) & (len(trained) > 1)]
        if len(train) and len(test):
            usable.append((train, test))
    if not usable:
        raise ValueError(
            "cv gave no split with held-out rows to score and, for classes, at least two classes "
            "to train on; use more rows or a stratified splitter."
        )
    if loss.classes and np.ptp(loss.targets[np.concatenate([test for _, test in usable])]) == 0:
        warn(
            "All the held-out rows that can be scored are of one class, so cross-validation "
            "cannot choose alpha and the fit may be far too confident. Each class needs at least "
            "two rows, in different folds."
        )
    return usable
