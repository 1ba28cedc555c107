"""Fitting a copy of the user's model to other rows, for LOCO, PIMP and deletion diagnostics.

In reading order:

- ``refit``: fits the copy, and runs many such fits on threads.
- ``clone``: the unfitted copy, with the settings that ``get_params`` leaves out.
- ``reproduction``: the check that such a copy is the user's model.
"""
