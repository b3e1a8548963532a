"""`auto`: a predictor for any set of known columns, and a planner that looks past the next item.

`docs/auto.md` explains the method.
"""

from askwise.models.auto.model import Auto

METHOD = Auto
