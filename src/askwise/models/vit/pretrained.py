"""Copies a ViT from Hugging Face, or from a folder in its format, into a `Backbone`."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from askwise.errors import require
from askwise.models.vit import from_timm, from_transformers
from askwise.models.vit.backbone import Backbone
from askwise.models.vit.checkpoint import Checkpoint, loading
from askwise.schema.image_grid import Grid


@torch.no_grad()
def pretrained(name: str, grid: Grid, overview: Grid | None) -> Backbone:
    """The backbone called `name`, made to read the patches of `grid` and then the tiles of `overview`."""
    transformers = require("transformers", "vision")
    with loading(name):
        config, _ = transformers.PretrainedConfig.get_config_dict(name)
    if "pretrained_cfg" in config:
        checkpoint = from_timm.read(name, config, grid, overview)
    else:
        checkpoint = from_transformers.read(name, grid, overview)
    backbone = checkpoint.backbone
    backbone.embed = _patch_embedding(checkpoint, grid)
    backbone.shape = replace(backbone.shape, patches=len(backbone.positions), numbers=grid.numbers)
    return backbone


def _patch_embedding(checkpoint: Checkpoint, grid: Grid) -> nn.Linear:
    """One linear map that resizes a patch to the source's own, normalises it and projects it."""
    height, width = checkpoint.projection.shape[2:]
    down = _resizing(grid.patch, height)
    across = _resizing(grid.patch, width)
    weight = torch.einsum("dcpq,pi,qj->dijc", checkpoint.projection, down, across) / checkpoint.std
    bias = (weight * (0.5 - checkpoint.mean)).sum(dim=(1, 2, 3))
    if weight.shape[-1] != grid.channels:
        weight = weight.sum(dim=-1, keepdim=True).expand(-1, -1, -1, grid.channels) / grid.channels
    embedding = nn.Linear(grid.numbers, len(weight))
    embedding.load_state_dict({"weight": weight.flatten(1), "bias": bias})
    return embedding


def _resizing(old: int, new: int) -> Tensor:
    """(new, old): bicubic resizing of a line of pixels, as a matrix."""
    identity = torch.eye(old)[None, None]
    return functional.interpolate(identity, (new, old), mode="bicubic", antialias=True)[0, 0]
