"""Moved to `askwise.data.nonanswers`."""

from askwise.data.nonanswers import REFUSALS, is_nonanswer

__all__ = ["REFUSALS", "is_nonanswer"]
