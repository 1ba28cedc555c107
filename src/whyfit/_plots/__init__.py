"""What all plots share. Each method's own plots are in its package.

- style.py: colours, axes, labels made safe from users' text, and ticks.
- bars.py: horizontal bars with error bars.
"""
