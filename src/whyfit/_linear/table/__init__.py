"""A linear model of a raw table, with text, gaps and dates as they come.

Each column becomes blocks of standardised inputs, and a group lasso keeps or drops a block whole
(Yuan and Lin, 2006). The encoding is learned inside each fold, so the held-out losses that choose
the penalty have seen nothing of their rows. In reading order:

- `model`: `fit_linear` and its estimators.
- `reading`, `target`, `special_codes`: the rows, the target, and values that are codes.
- `encoding`: columns as inputs. `fit`: the search for alpha, the final fit and the bootstrap.
- `levels`: the levels that a model withholds, since they could point at someone.
- `reference`: summaries of the training rows, from which explanations make up a background.
- `record`: all that a fitted model knows, its summary, and what is saved.
"""
