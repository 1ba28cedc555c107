"""SAGE: the Shapley split of the loss that a model saves.

A coalition of known columns is worth the loss that it saves, when the other columns are averaged
over the background. The mean is taken inside the loss, on the scale of the prediction or the
probability. See Covert, Lundberg and Lee (2020), "Understanding global feature contributions with
additive importance measures", NeurIPS.

Three things make the estimate cheap. Every row is played equally often, so their differences add no
noise. Each order of the columns is also played backwards, which is exact for a model without
interactions under squared loss. And each row takes only a few background rows, spread evenly over
the predictions, while similar rows take different ones. A mean of few rows is noisy, which a convex
loss turns into bias, of the order of one over their number. Twice the loss of the mean less that of
its halves has none of that order (Richardson's extrapolation), and for squared loss none at all.

In reading order:

- `sage`: the entry point, and the result.
- `removal`: the model's outputs on mixed rows, and the loss of their means.
- `coalitions`: which coalitions are played, and how their losses become credit.
- `chains`: the kernel that gives a booster's scores along an order.
- `plan`: how the budget is spent.
- `estimators`: values and errors, for a loss of each row and for one of the whole table.
"""
