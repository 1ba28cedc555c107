"""Features that share a reason code count as one factor, so that no code is given twice."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._results.attribution import Attribution
from whyfit._results.wording import Wording


class Factors(NamedTuple):
    """Each is ``[rows, features]``. A shared code's figures stand at its leading feature."""

    values: Floats
    std_error: Floats
    protected: Ints  # a protected feature that the factor rests on; -1 if there is none

    def pool(self, members: list[int], joins: Bools) -> None:
        """In each row, add up the members that join, at the one that does most towards the sum."""
        values, errors, protected = (cells[:, members] for cells in self)
        total = (values * joins).sum(axis=1, keepdims=True)
        leader = np.where(joins, values * np.sign(total), -np.inf).argmax(axis=1, keepdims=True)
        leads = leader == np.arange(len(members))
        # The errors may be correlated, so their sum is the only bound that always holds.
        error = (errors * joins).sum(axis=1, keepdims=True)
        held = np.where(joins & (values != 0), protected, -1).max(axis=1, keepdims=True)
        self.values[:, members] = np.where(joins, leads * total, values)
        self.std_error[:, members] = np.where(joins, leads * error, errors)
        self.protected[:, members] = np.where(joins, held, protected)


def pool_shared_codes(factors: Factors, why: Attribution, batch: slice, words: Wording) -> None:
    """Pool in place. A feature's code can depend on its direction, and on whether it is missing."""
    if not words.has_codes:
        return
    twins, users = defaultdict(list), defaultdict(list)
    for at, name in enumerate(why.features):
        raises, lowers, missing = words.codes(name)
        twins[raises, lowers].append(at)
        for code in {raises, lowers, missing} - {None}:
            users[code].append(at)

    def coded_missing(at: int) -> Bools:
        empty = np.isnan(why._rows.values[batch][:, why._columns[at]]).all(axis=1)
        return np.asarray(empty & (words.codes(why.features[at]).missing is not None))

    def has_code(at: int, code: str | None) -> Bools:
        raises, lowers, missing = (own == code for own in words.codes(why.features[at]))
        values = factors.values[:, at]
        return np.where(coded_missing(at), missing, np.where(values > 0, raises, lowers))

    # Features with the same two codes are netted first, so that only one of the two is given.
    for members in twins.values():
        if len(members) > 1:
            factors.pool(members, ~np.column_stack([coded_missing(at) for at in members]))
    for code, members in users.items():
        if len(members) > 1:
            factors.pool(members, np.column_stack([has_code(at, code) for at in members]))
