"""Pickles from the release of model format 1 name `askwise.fitted.Fitted`, so this path must stay."""

from askwise._core.fitted import Fitted

__all__ = ["Fitted"]
