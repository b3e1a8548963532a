"""Reads a plain ViT that the timm library saved, as the DIME paper's was. timm itself is not needed."""

import math
import re

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from askwise._utils.arrays import Record
from askwise.errors import require
from askwise.models.vit.backbone import Backbone, Shape
from askwise.models.vit.checkpoint import Checkpoint, loading, refuse_missing, unusable
from askwise.schema.image_grid import Grid

_ARCHITECTURE = re.compile(r"(?:vit|deit)_(tiny|small|base|large)_patch\d+_\d+")
_DEPTHS = {"tiny": 12, "small": 12, "base": 12, "large": 24}
_HEAD_WIDTH = 64
_BLOCK_NAMES = {
    "before_attention": "norm1",
    "qkv": "attn.qkv",
    "merge": "attn.proj",
    "before_perceptron": "norm2",
    "expand": "mlp.fc1",
    "contract": "mlp.fc2",
}
"""Our name and timm's for each layer of a block."""
_INPUT_WEIGHTS = ["cls_token", "pos_embed", "patch_embed.proj.weight", "patch_embed.proj.bias"]


def read(name: str, config: Record, grid: Grid, overview: Grid | None) -> Checkpoint:
    architecture = _ARCHITECTURE.fullmatch(str(config.get("architecture")))
    if architecture is None or config.get("model_args"):
        raise unusable(name, str(config.get("architecture")))
    transformers = require("transformers", "vision")
    with loading(name):
        weights = load_file(transformers.utils.cached_file(name, "model.safetensors"))
    weights = {key: weight.float() for key, weight in weights.items()}
    depth = _DEPTHS[architecture[1]]
    names = _layer_names(depth)
    refuse_missing(name, [key for key in [*_INPUT_WEIGHTS, *names.values()] if key not in weights])

    projection = weights["patch_embed.proj.weight"]
    class_position, patch_positions = weights["pos_embed"][0].tensor_split([1])
    positions = torch.cat([_resized(patch_positions, each) for each in (grid, overview) if each])
    shape = Shape(
        patches=len(positions),
        numbers=grid.numbers,
        leading=1,
        width=len(projection),
        hidden=len(weights["blocks.0.mlp.fc1.weight"]),
        heads=len(projection) // _HEAD_WIDTH,
        depth=depth,
        eps=1e-6,
    )
    backbone = Backbone(shape)
    state = {ours: weights[theirs] for ours, theirs in names.items()}
    state["leading"] = weights["cls_token"][0] + class_position
    state["positions"] = positions + weights["patch_embed.proj.bias"]
    backbone.load_state_dict(backbone.state_dict() | state)
    settings = config["pretrained_cfg"]
    return Checkpoint(backbone, projection, torch.tensor(settings["mean"]), torch.tensor(settings["std"]))


def _layer_names(depth: int) -> dict[str, str]:
    """timm's name for each weight and bias of our layers."""
    layers = {"norm": "norm"}
    for block in range(depth):
        layers |= {
            f"blocks.{block}.{ours}": f"blocks.{block}.{theirs}" for ours, theirs in _BLOCK_NAMES.items()
        }
    return {
        f"{ours}.{part}": f"{theirs}.{part}" for ours, theirs in layers.items() for part in ("weight", "bias")
    }


def _resized(positions: Tensor, grid: Grid) -> Tensor:
    """(patches, width) of a square image, interpolated to the patches of `grid`."""
    side = math.isqrt(len(positions))
    square = positions.T.reshape(1, -1, side, side)
    resized = functional.interpolate(square, (grid.rows, grid.columns), mode="bicubic", antialias=True)
    return resized[0].flatten(1).T
