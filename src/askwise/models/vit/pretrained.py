"""Copies a ViT from Hugging Face, or from a folder in its format, into a `Backbone`."""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from askwise.errors import AskwiseError, require
from askwise.models.vit.backbone import Backbone, Shape
from askwise.schema.image_grid import Grid


@torch.no_grad()
def pretrained(name: str, grid: Grid, overview: Grid | None) -> Backbone:
    """The backbone called `name`, made to read the patches of `grid` and then the tiles of `overview`."""
    source, mean, spread = _download(name)
    try:
        backbone = _copy(source, grid)
        _check(source, backbone, grid)
    except (AttributeError, StopIteration, ValueError, RuntimeError, TypeError, IndexError) as error:
        raise AskwiseError(
            f"The backbone {name!r} is a {type(source).__name__}, which askwise cannot use. Choose a plain "
            "ViT, DINO or DINOv2 model with a class token, such as 'facebook/dinov2-small'."
        ) from error
    backbone.embed = _reader(_projection(source), grid, mean, spread)
    if overview:
        tiles = _blank_tokens(source, overview)[-len(overview) :]
        backbone.positions = nn.Parameter(torch.cat([backbone.positions, tiles]))
    backbone.shape = replace(backbone.shape, patches=len(backbone.positions), numbers=grid.numbers)
    return backbone


def _download(name: str) -> tuple[Any, Tensor, Tensor]:
    """The model, and the mean and standard deviation that it expects to be taken out of each channel."""
    transformers = require("transformers", "vision")
    try:
        with _quiet(transformers.logging):
            source = transformers.AutoModel.from_pretrained(
                name, dtype=torch.float32, trust_remote_code=False
            )
            file = transformers.utils.cached_file(
                name, "preprocessor_config.json", _raise_exceptions_for_missing_entries=False
            )
            settings = json.loads(Path(file).read_bytes()) if file else {}
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise AskwiseError(
            f"The backbone {name!r} could not be loaded ({cause}). Set the option 'backbone' to a model on "
            "Hugging Face, or to a folder that holds its config.json and model.safetensors."
        ) from error
    mean, spread = (torch.tensor(settings.get(key) or 0.5) for key in ("image_mean", "image_std"))
    return source.eval(), mean, spread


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
    layers, blank, config = _parts(source, nn.ModuleList)[0], _blank_tokens(source, grid), source.config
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
    _, tokens = backbone(
        patches + 0.5, torch.arange(len(grid))[None], torch.ones(1, len(grid), dtype=torch.bool)
    )
    expected = output.last_hidden_state[:, -len(grid) :]
    if backbone.shape.leading < 1 or not (tokens - expected).norm() < 0.01 * expected.norm():
        raise ValueError("The copy differs from its source.")


def _reader(projection: Any, grid: Grid, mean: Tensor, spread: Tensor) -> nn.Linear:
    """One linear map that resizes a patch to the source's own, normalises it and projects it."""
    down, across = (
        functional.interpolate(
            torch.eye(grid.patch)[None, None], (side, grid.patch), mode="bicubic", antialias=True
        )
        for side in projection.kernel_size
    )
    weight = torch.einsum("dcpq,pi,qj->dijc", projection.weight, down[0, 0], across[0, 0]) / spread
    bias = (weight * (0.5 - mean)).sum(dim=(1, 2, 3))
    if weight.shape[-1] != grid.channels:
        weight = weight.sum(dim=-1, keepdim=True).expand(-1, -1, -1, grid.channels) / grid.channels
    reader = nn.Linear(grid.numbers, len(weight))
    reader.load_state_dict({"weight": weight.flatten(1), "bias": bias})
    return reader
