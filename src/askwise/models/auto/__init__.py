"""`auto`: a network, boosted trees and a mixture that predict together, and a planner that looks ahead.

`docs/auto.md` explains the method. `strategy.py` advises, and `fitting.py` fits the parts in their order.
"""

from askwise.models.auto.model import Auto

METHOD = Auto
