"""`mixture`: an ensemble of Gaussian mixtures, which conditions exactly on what is known."""

from askwise.models.mixture.model import Mixture

METHOD = Mixture
