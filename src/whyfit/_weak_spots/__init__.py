"""Weak spots: short rules that pick out the rows on which a model is biased, or loses to another.

Each way of being wrong gives every row a term whose mean, for a true model, is at most zero in any
segment, however noisy the segment is. So a weak spot is a segment whose mean term is above zero.
One part of the rows is searched for such segments, in histograms of every column and every pair of
columns. The other part then tests the few rules that were found, with Holm's correction. The search
can be as greedy as it likes, because the test never saw it. A fault that all rows share is fitted
as a trend in the prediction, and a spot must stand out from that.

See Chung, Kraska, Polyzotis, Tae and Whang (2019), "Slice Finder: automated data slicing for model
validation", ICDE, and Cox (1975), "A note on data-splitting for the evaluation of significance
levels", Biometrika 62(2).

In reading order:

- `weak_spots`: the entry point, which splits the rows and confirms the rules.
- `faults`: the ways in which a model can be wrong under each loss.
- `evidence`: the test of a segment, and the trend that all rows share.
- `bins`: columns as small codes, and sets of codes as conditions.
- `scan`: the kernels, which fill histograms and find their best condition.
- `search`: from those to a few distinct rules.
- `result`, `sentences` and `plot`: `WeakSpots`.
"""
