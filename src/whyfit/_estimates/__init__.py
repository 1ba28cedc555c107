"""What it takes to estimate anything from rows, once for every method.

Rows may have weights, and may come in clusters that are not independent, such as the rows of one
customer. Errors count the clusters that were seen, so scaling all weights changes nothing.

In reading order:

- `clusters`: whose rows are whose, from ``cv_groups`` or from the table itself.
- `spread`: the standard error of a mean, widened to cover 95%, and the interval of a share.
- `multiplicity`: Holm's correction for the number of tests.
- `ranks`: weighted quantiles, and rows picked at even ranks.
- `folds`: folds and hold-outs that keep each cluster whole.
- `embedding`: rows of mixed types as numbers, to regress on or to measure distances between.
"""

from whyfit._estimates.clusters import (
    among,
    by_appearance,
    clusters_of,
    labels_of,
    numbered,
    one_each,
    read_clusters,
    repeats_in,
    totals_by,
)
from whyfit._estimates.embedding import Embedding, standardised
from whyfit._estimates.folds import (
    Split,
    deal,
    halves,
    hold_out,
    hold_out_latest,
    random_places,
    rarity,
    splits_by,
)
from whyfit._estimates.multiplicity import holm
from whyfit._estimates.ranks import evenly_by_weight, median, quantiles
from whyfit._estimates.spread import (
    RunningMean,
    Share,
    effective_size,
    for_own_mean,
    share_of,
    standard_error,
    std_of,
    unit_of,
    widening,
    wilson_interval,
)

__all__ = [
    "Embedding",
    "RunningMean",
    "Share",
    "Split",
    "among",
    "by_appearance",
    "clusters_of",
    "deal",
    "effective_size",
    "evenly_by_weight",
    "for_own_mean",
    "halves",
    "hold_out",
    "hold_out_latest",
    "holm",
    "labels_of",
    "median",
    "numbered",
    "one_each",
    "quantiles",
    "random_places",
    "rarity",
    "read_clusters",
    "repeats_in",
    "share_of",
    "splits_by",
    "standard_error",
    "standardised",
    "std_of",
    "totals_by",
    "unit_of",
    "widening",
    "wilson_interval",
]
