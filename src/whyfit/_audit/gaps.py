"""Whether groups' weighted means differ by more than chance, where a customer's rows go together.

A gap's variance is estimated twice, and the larger is taken. The sandwich estimate assumes nothing,
but sees no variance in a small group that happens to have no declines. The other takes all groups
to vary alike, with one correlation between any two rows of a customer (Moulton's model). Both allow
for a customer, such as a branch, that has rows in several groups.
"""

import numpy as np
from scipy import sparse, special

from whyfit._arrays import Floats, Ints


def chances_of_gaps(
    said: Floats, weights: Floats, group: Ints, customers: Ints, compared: list[int]
) -> Floats:
    """``[compared, compared]``: the one-sided p-value that the first group's mean is the higher.

    `said` has a standard deviation of 1, or is constant.
    """
    shares = weights / np.bincount(group, weights)[group]
    means = np.bincount(group, shares * said)
    residuals = said - means[group]

    def products(terms: Floats) -> Floats:
        """For each two groups, the sum over customers of the product of their totals."""
        totals = sparse.csr_array((terms, (group, customers)))[compared]
        return np.asarray((totals @ totals.T).toarray())

    together, alone = products(shares), np.diag(np.bincount(group, shares**2)[compared])
    likeness = _correlation_within(residuals, weights / weights.max(), customers)
    pooled = _of_gaps(likeness * together + (1 - likeness) * alone)
    # The customers that each group is worth, less the one that its mean uses up.
    freedom = np.maximum(1 / together.diagonal() - 1, 1)
    unbiased = np.sqrt(1 + 1 / freedom)
    sandwich = _of_gaps(products(shares * residuals) * np.outer(unbiased, unbiased))
    error = np.sqrt(np.maximum(np.maximum(pooled, sandwich), 1e-24))
    gaps = means[compared][:, None] - means[compared]
    return np.asarray(special.stdtr(np.minimum.outer(freedom, freedom), -gaps / error))


def _of_gaps(covariance: Floats) -> Floats:
    return np.asarray(covariance.diagonal()[:, None] + covariance.diagonal() - 2 * covariance)


def _correlation_within(residuals: Floats, weights: Floats, customers: Ints) -> float:
    """Between two rows of one customer. Where nothing shows it, they are taken to be alike."""
    parts, totals = weights * residuals, np.bincount(customers, weights)
    pairs = np.square(np.bincount(customers, parts)).sum() - parts @ parts
    if_alike = (totals[customers] - weights) @ (parts * residuals)
    return float(np.clip(pairs / if_alike, 0, 1)) if if_alike > 0 else 1.0
