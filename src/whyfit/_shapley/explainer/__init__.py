"""`Explainer`: Shapley values for one request at a time, without calling the model.

`shapley` checks every answer against the model, and for one row that call is most of the time. An
explainer does its checking beforehand, on every kind of cell that it will answer for by itself. It
also tabulates what a Pipeline's steps make of each column, so that they need not run either.

In reading order:

- ``explainer``: the public class. ``ready`` puts a shortcut before the routes of `shapley`.
- ``shortcut``: the check, and the choice for each request between the shortcut and the model.
- ``coverage``: the kinds of cell that the check covers. ``trials`` finds the columns that pass one.
- ``tabulating``: finds each column's cuts by bisection. ``tables`` holds them, with the kernel.
- ``levels``: the same for levels that the reference rows lack.
"""

from whyfit._shapley.explainer.explainer import Explainer

__all__ = ["Explainer"]
