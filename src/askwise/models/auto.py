"""`auto`: the default method."""

from askwise.models.dime import Dime

METHOD = Dime
