"""Drift: why the mean prediction differs between two tables, column by column.

Take a row of each table, and turn the earlier into the later one a column at a time. A column's
part is the mean change that it makes, over all orders of the columns and all pairs of rows. That is
the mean Shapley value of the later rows against the earlier ones as the background, and what
economists call the Shapley-Oaxaca-Blinder decomposition. It follows that

- the parts add up to the change in the mean, and swapping the tables flips their signs;
- a linear model's part is the column's coefficient times the change in its mean;
- a column that the model ignores gets nothing. So does one whose distribution stayed, unless its
  relation to another column changed and the model combines the two. The two then share that.

The predictor's own rows play no part. Beside each part stands the population stability index (PSI),
which says how far the column moved, whether the model cares or not.

In reading order:

- drift.py: the public function.
- tally.py: the one pass over a table, whose parts merge to the same sums however it is cut.
- sample.py: the rows that the pass keeps: all of a small table, and a sample of a large one.
- customers.py: whose rows are whose, where the user has not said.
- shifts.py: a column's distribution, its PSI, and whether chance explains that.
- split.py: the choice of route, and the exact ones.
- leaves.py: for trees, counts at the leaves that stand in for any number of rows.
- pairs.py: for any other model, sampled pairs of rows.
- errors.py: standard errors of a difference between two tables.
- findings.py: which columns matter, in words, and the result.
"""
