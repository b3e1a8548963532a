"""Reads a ViT that the transformers library saved."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from askwise._utils.arrays import Record
from askwise.errors import require
from askwise.models.vit.backbone import Backbone, Shape
from askwise.models.vit.checkpoint import Checkpoint, loading, refuse_missing, unusable
from askwise.schema.image_grid import Grid

_UNUSED_WEIGHTS = ("pooler.", "embeddings.mask_token")
_IMAGENET: Record = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_HALVES: Record = {"image_mean": 0.5, "image_std": 0.5}


def read(name: str, grid: Grid, overview: Grid | None) -> Checkpoint:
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
