"""`panel`: one fixed order of items, with a boosted model for each length of it."""

from askwise.models.panel.model import Panel

METHOD = Panel
