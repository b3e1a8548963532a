"""A Vision Transformer (Dosovitskiy et al. 2021) that reads any subset of an image's patches.

The layers are written out here, so that a model file opens without `transformers` and whatever
its version. `pretrained.py` fills them.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional


class Dense(nn.Linear):
    """Goes through oneDNN for large batches at inference, which halves the time on AMD processors."""

    def forward(self, input: Tensor) -> Tensor:
        plain = input.is_cpu and not torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")
        if plain and input.numel() > 128 * self.in_features and torch.backends.mkldnn.is_available():
            return super().forward(input.to_mkldnn()).to_dense()
        return super().forward(input)


class Block(nn.Module):
    """Attention, then a perceptron, each after a layer norm and scaled per channel."""

    def __init__(self, width: int, hidden: int, heads: int, eps: float) -> None:
        super().__init__()
        self.heads = heads
        self.before_attention = nn.LayerNorm(width, eps)
        self.before_perceptron = nn.LayerNorm(width, eps)
        self.qkv = Dense(width, 3 * width)
        self.merge = Dense(width, width)
        self.expand = Dense(width, hidden)
        self.contract = Dense(hidden, width)
        self.scales = nn.Parameter(torch.ones(2, width))

    def forward(self, tokens: Tensor, present: Tensor | None) -> Tensor:
        projected = self.qkv(self.before_attention(tokens)).unflatten(-1, (3, self.heads, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, attn_mask=present)
        tokens = tokens + self.scales[0] * self.merge(attended.transpose(1, 2).flatten(2))
        hidden = functional.gelu(self.expand(self.before_perceptron(tokens)))
        return tokens + self.scales[1] * self.contract(hidden)


@dataclass(frozen=True)
class Shape:
    patches: int
    numbers: int
    """The length of a patch."""
    leading: int
    """The class token, and any registers after it."""
    width: int
    hidden: int
    heads: int
    depth: int
    eps: float


class Backbone(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embed = nn.Linear(shape.numbers, shape.width)
        self.leading = nn.Parameter(torch.zeros(shape.leading, shape.width))
        self.positions = nn.Parameter(torch.zeros(shape.patches, shape.width))
        self.blocks = nn.ModuleList(
            Block(shape.width, shape.hidden, shape.heads, shape.eps) for _ in range(shape.depth)
        )
        self.norm = nn.LayerNorm(shape.width, shape.eps)

    def forward(self, patches: Tensor, places: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """The class token, (cases, width), and a token for each patch, (cases, slots, width).

        `patches` is (cases, slots, numbers), from 0 for black to 1 for white. `places` says which
        patch is in each slot. Slots that are not `present` are padding, and nothing attends to them.
        """
        lead = len(self.leading)
        tokens = self.embed(patches - 0.5) + functional.embedding(places, self.positions)
        tokens = torch.cat([self.leading.expand(len(tokens), -1, -1), tokens], dim=1)
        unpadded = present.is_cpu and present.all()  # On a GPU, asking would stall the queue.
        mask = None if unpadded else functional.pad(present, (lead, 0), value=True)[:, None, None]
        for block in self.blocks:
            tokens = block(tokens, mask)
        tokens = self.norm(tokens)
        return tokens[:, 0], tokens[:, lead:]
