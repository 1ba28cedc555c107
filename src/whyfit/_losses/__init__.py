"""Losses: how far a model's outputs are from the targets, and how sure that figure is.

A loss is scored together with its influence function, which is each row's part in its sampling
error. So one standard error serves means, the AUC and the concordance alike. See DeLong, DeLong
and Clarke-Pearson (1988), "Comparing the areas under two or more correlated receiver operating
characteristic curves", Biometrics 44(3).

In reading order:

- `observed`: the user's rows, targets, weights and clusters, read once.
- `losses`: which loss suits a model, and which outputs it judges.
- `formulas`: each loss, with its influence function.
- `per_row`: a loss as one number for each row, where it is a mean of those.
- `guess`: the best guess from no column, which a model must beat.
- `concordance`: Harrell's index for censored times.
"""
