"""DIME on a pretrained Vision Transformer."""

from askwise.models.vit.model import Vit

METHOD = Vit
