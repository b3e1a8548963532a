"""Copies a ViT from Hugging Face, or from a folder in its format, into a `Backbone`.

It reads what the transformers library saved, and plain ViTs that timm saved. timm itself is not needed.
"""

import inspect
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from askwise._utils.arrays import Record
from askwise.errors import AskwiseError, listing, require
from askwise.models.vit.backbone import Backbone, Shape
from askwise.schema.image_grid import Grid

_WHAT_TO_GIVE = (
    "Set the option 'backbone' to a model on Hugging Face, or to a folder that holds its config.json, "
    "its model.safetensors, and its preprocessor_config.json if it has one."
)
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
_UNUSED_WEIGHTS = ("pooler.", "embeddings.mask_token")
_IMAGENET: Record = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_HALVES: Record = {"image_mean": 0.5, "image_std": 0.5}


@dataclass(frozen=True)
class Checkpoint:
    backbone: Backbone
    """Complete but for its `embed` layer. Its positions include the bias of the projection."""
    projection: Tensor
    """(width, channels, rows, columns): the map from one of the model's own patches to a token."""
    mean: Tensor
    std: Tensor
    """With `mean`, what the model expects to be taken out of each channel."""


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Report any failure to fetch or open the files of `name` as the user's mistake."""
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise AskwiseError(f"The backbone {name!r} could not be loaded ({cause}). {_WHAT_TO_GIVE}") from error


def refuse_missing(name: str, missing: list[str]) -> None:
    """Weights that a checkpoint lacks would be left random."""
    if missing:
        raise AskwiseError(
            f"The checkpoint of the backbone {name!r} does not match its config.json: it has no weights "
            f"for {listing(sorted(missing))}. {_WHAT_TO_GIVE}"
        )


def unusable(name: str, kind: str) -> AskwiseError:
    return AskwiseError(
        f"The backbone {name!r} is a {kind}, which askwise cannot use. Choose a plain "
        "ViT, DINO or DINOv2 model with a class token, such as 'facebook/dinov2-small'."
    )


def _read_timm(name: str, config: Record, grid: Grid, overview: Grid | None) -> Checkpoint:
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


def _read_transformers(name: str, grid: Grid, overview: Grid | None) -> Checkpoint:
    source = _load(name)
    try:
        backbone = _copy(source, grid)
        _check(source, backbone, grid)
    except (AttributeError, StopIteration, ValueError, RuntimeError, TypeError, IndexError) as error:
        raise unusable(name, type(source).__name__) from error
    if overview:
        tiles = _blank_tokens(source, overview)[-len(overview) :]
        backbone.positions = nn.Parameter(torch.cat([backbone.positions, tiles]))
    mean, std = _normalisation(name, source.config.model_type)
    return Checkpoint(backbone, _projection(source).weight, mean, std)


def _load(name: str) -> Any:
    transformers = require("transformers", "vision")
    with loading(name), _quiet(transformers.logging):
        source, report = transformers.AutoModel.from_pretrained(
            name, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
    refuse_missing(name, [key for key in report["missing_keys"] if not key.startswith(_UNUSED_WEIGHTS)])
    return source.eval()


def _normalisation(name: str, model_type: str) -> tuple[Tensor, Tensor]:
    """The mean and standard deviation that the checkpoint expects to be taken out of each channel.

    They come from its preprocessor settings. Without those, they are what its family was trained with.
    """
    transformers = require("transformers", "vision")
    settings = _IMAGENET if model_type.startswith(("dinov2", "deit")) else _HALVES
    with suppress(OSError):
        settings = settings | transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
    if not settings.get("do_normalize", True):
        return torch.tensor(0.0), torch.tensor(1.0)
    return torch.tensor(settings["image_mean"]), torch.tensor(settings["image_std"])


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """Hide the progress bar, and the notice that a checkpoint's own classifier goes unused."""
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def _parts(module: nn.Module, kind: type) -> list[Any]:
    return [part for part in module.modules() if isinstance(part, kind)]


def _projection(source: Any) -> Any:
    return _parts(source.embeddings, nn.Conv2d)[0]


def _run(source: Any, grid: Grid, fill: Any) -> tuple[Tensor, Any]:
    """An image made by `fill` that has as many of the source's own patches as `grid`, and its output."""
    projection = _projection(source)
    height, width = projection.kernel_size
    image = fill(1, projection.in_channels, grid.rows * height, grid.columns * width)
    asked = {"interpolate_pos_encoding"} & set(inspect.signature(source.forward).parameters)
    return image, source(image, output_hidden_states=True, **dict.fromkeys(asked, True))


def _blank_tokens(source: Any, grid: Grid) -> Tensor:
    """What enters the first layer for an image of zeros: the leading tokens, then each patch's position."""
    return _run(source, grid, torch.zeros)[1].hidden_states[0][0]


def _copy(source: Any, grid: Grid) -> Backbone:
    """Parts are found by type and order, because their names change between versions of transformers."""
    layers = _parts(source, nn.ModuleList)[0]
    blank = _blank_tokens(source, grid)
    config = source.config
    projection = _projection(source).weight.flatten(1)
    shape = Shape(
        patches=len(grid),
        numbers=projection.shape[1],
        leading=len(blank) - len(grid),
        width=config.hidden_size,
        hidden=_parts(layers[0], nn.Linear)[-1].in_features,
        heads=config.num_attention_heads,
        depth=len(layers),
        eps=config.layer_norm_eps,
    )
    backbone = Backbone(shape)
    backbone.embed.load_state_dict({"weight": projection, "bias": torch.zeros(shape.width)})
    backbone.leading.copy_(blank[: shape.leading])
    backbone.positions.copy_(blank[shape.leading :])
    backbone.norm.load_state_dict(source.layernorm.state_dict())
    for block, layer in zip(backbone.blocks, layers, strict=True):
        _copy_layer(block, layer)
    return backbone


def _copy_layer(block: Any, layer: nn.Module) -> None:
    linear = _parts(layer, nn.Linear)
    block.qkv.weight.copy_(torch.cat([part.weight for part in linear[:3]]))
    block.qkv.bias.copy_(0 if linear[0].bias is None else torch.cat([part.bias for part in linear[:3]]))
    ours = [block.merge, block.expand, block.contract, block.before_attention, block.before_perceptron]
    for mine, theirs in zip(ours, linear[3:] + _parts(layer, nn.LayerNorm), strict=True):
        mine.load_state_dict(theirs.state_dict())
    if scales := [weight for name, weight in layer.named_parameters() if name.endswith("lambda1")]:
        block.scales.copy_(torch.stack([*scales]))


def _check(source: Any, backbone: Backbone, grid: Grid) -> None:
    """On a whole image, the copy must give the tokens that the source gives."""
    image, output = _run(source, grid, torch.randn)
    side = _projection(source).kernel_size
    patches = functional.unfold(image, side, stride=side).transpose(1, 2)
    places = torch.arange(len(grid))[None]
    _, tokens = backbone(patches + 0.5, places, torch.ones_like(places, dtype=torch.bool))
    expected = output.last_hidden_state[:, -len(grid) :]
    if backbone.shape.leading < 1 or not (tokens - expected).norm() < 0.01 * expected.norm():
        raise ValueError("The copy differs from its source.")


@torch.no_grad()
def pretrained(name: str, grid: Grid, overview: Grid | None) -> Backbone:
    """The backbone called `name`, made to read the patches of `grid` and then the tiles of `overview`."""
    transformers = require("transformers", "vision")
    with loading(name):
        config, _ = transformers.PretrainedConfig.get_config_dict(name)
    if "pretrained_cfg" in config:
        checkpoint = _read_timm(name, config, grid, overview)
    else:
        checkpoint = _read_transformers(name, grid, overview)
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
