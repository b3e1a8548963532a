"""`mixture`: an ensemble of Gaussian mixtures, which conditions exactly on what is known."""

from askwise.models.mixture.model import Mixture
from askwise.models.mixture.simulator import Answer, Simulator

__all__ = ["METHOD", "Answer", "Mixture", "Simulator"]

METHOD = Mixture
