"""Integrated gradients: attributions for neural networks, from their gradients.

A feature's value is the integral of the gradient along the straight line from a background row to
the explained row, times the feature's change (Sundararajan, Taly and Yan, 2017, Axiomatic
attribution for deep networks). The values then add up to the change in prediction, which is called
completeness, and how far they miss it measures the error of the quadrature.

All of it is in ``integrated_gradients``. The predictor's package reads the network.
"""
