"""The user's model: how it is called, in which units, and what can be read of its structure.

Every method starts with ``bind(p)`` and then sees the model as a function from a matrix to one
number per row. If the model is a sum of trees, linear terms or both, `choose_route` also gives the
method that sum, once it has reproduced the model's own answers. In reading order:

- ``predictor``: the public `Predictor`.
- ``bound``: the model as a method sees it, and the cache that calls share.
- ``adapter``: a model's outputs, and one number per row in given units.
- ``structure``: a model as a sum of parts with a link. ``joint`` has terms of several columns.
- ``routing``: the choice between that structure and calls of the model.
- ``reading`` and ``route_notes``: the check of what was read, and what a result says of its route.
- ``clips``: the rows for which a calibrator's clip cannot be left out.
- ``difference``: the predictor ``p - q``.
- ``thresholds`` and ``decisions``: the rule that makes a score a decision, and what it decides.
- ``goals``: the outcome that an anchor keeps, or a counterfactual reaches.
- ``offsets``: columns that add to the raw score.
- ``sparse_data`` and ``sparse_structure``: a sparse matrix as the data, never made dense.
- ``parts``: what a model is made of, and so how far a trial of it can be trusted.
- ``vocabularies``: the texts that a model can tell apart.
- ``wrappers`` and ``columns``: the estimator inside a Pipeline or search, and its column names.

The subpackages hold what is known of each library:

- ``adapters``: how its models are called, and which link they declare.
- ``readers``: how their trees, weights and gradients are read.
- ``refitting``: how a copy is fitted to other rows.
- ``model_files``: how a saved model is opened, for the command line.
"""
