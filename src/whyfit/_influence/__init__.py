"""Influential training rows: how the predictions would change if one row were left out.

A group of rows, such as a customer's, can be left out in the same way as one row.

For a penalised linear model, one Newton step from the full fit gives each row's answer with no
refit, and exactly so for squared error. See Cook (1977), "Detection of influential observation in
linear regression", and Pregibon (1981), "Logistic regression diagnostics". Any other model is
refitted once for each row.

In reading order:

- `influence`: the entry point, and the refits.
- `objective`: the loss and penalty that a fitted linear model minimised.
- `newton_step`: the step, and an active-set search where it breaks the lasso's KKT conditions.
"""
