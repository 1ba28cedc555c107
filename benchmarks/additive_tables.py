"""Public tables for the readable models, each split 70/30, and their held-out losses."""

import numpy as np
from harness import real_table
from sklearn.metrics import log_loss, mean_poisson_deviance, root_mean_squared_error
from sklearn.model_selection import train_test_split

MOST_ROWS = 10_000

# name: (table, target, how the target is read, columns left out)
TABLES = {
    "credit": ("modeldata/credit_data", "Status", "class", []),
    "churn": ("modeldata/mlc_churn", "churn", "class", []),
    "attrition": ("modeldata/attrition", "Attrition", "class", []),
    "email": ("openintro/email", "spam", "class", ["time"]),
    "lending": ("modeldata/lending_club", "Class", "class", []),
    "concrete": ("modeldata/concrete", "compressive_strength", "amount", []),
    "wage": ("ISLR/Wage", "logwage", "amount", ["wage"]),
    "ames": ("modeldata/ames", "Sale_Price", "log", []),
    "telecom": ("modeldata/wa_churn", "churn", "class", []),
    "mortgages": ("AER/HMDA", "deny", "class", []),
    "jobs": ("modeldata/hpc_data", "class", "class", []),
    "houses": ("modeldata/Sacramento", "price", "log", []),
    "colleges": ("ISLR/College", "Outstate", "amount", []),
    "diamonds": ("ggplot2/diamonds", "price", "log", []),
    "visits": ("AER/NMES1988", "visits", "count", []),
    "wages": ("AER/CPS1988", "wage", "log", []),
}


def split(name, seed):
    """X_train, X_test, y_train, y_test. A class is its position in sorted order."""
    table, target, kind, unused = TABLES[name]
    X = real_table(table).drop(columns=unused).dropna(subset=[target])
    if len(X) > MOST_ROWS:
        X = X.sample(MOST_ROWS, random_state=0)
    y = X.pop(target).to_numpy()
    y = np.unique(y, return_inverse=True)[1] if kind == "class" else y
    y = np.log(y) if kind == "log" else y
    strata = y if kind == "class" else None
    return train_test_split(X, y, test_size=0.3, random_state=seed, stratify=strata)


def held_out_loss(name, model, X, y):
    """Log loss, Poisson deviance or root mean squared error."""
    kind = TABLES[name][2]
    if kind == "class":
        return log_loss(y, model.predict_proba(X))
    return (mean_poisson_deviance if kind == "count" else root_mean_squared_error)(
        y, model.predict(X)
    )
