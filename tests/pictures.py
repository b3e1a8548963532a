"""Small image problems whose answers are known, and tiny backbones with random weights."""

import numpy as np
from PIL import Image


def spotted(count, classes=3, side=24, seed=0):
    """Grey noise, but for the square of 8 pixels at the top right, whose colour is the class."""
    rng = np.random.default_rng(seed)
    palette = (
        np.stack(np.unravel_index(np.random.default_rng(7).permutation(125)[:classes], (5, 5, 5)), 1) * 60
    )
    labels = rng.permutation(np.arange(count) % classes)
    images = rng.integers(96, 160, (count, side, side, 3), dtype=np.uint8)
    images[:, :8, -8:] = palette[labels][:, None, None] + rng.integers(0, 8, (count, 8, 8, 3))
    return images, labels


def as_folder(folder, images, labels):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / f"class {label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"class {label}" / f"{number:04}.png")
    return folder


def tiny_backbone(folder, kind="Dinov2", **changes):
    import torch
    import transformers

    settings = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 4}
    settings |= {"image_size": 16, "intermediate_size": 64, "mlp_ratio": 2, "initializer_range": 0.1}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = getattr(transformers, f"{kind}Model")(
            getattr(transformers, f"{kind}Config")(**settings | changes)
        )
        for name, weight in model.named_parameters():
            if weight.ndim == 1 or "token" in name or "position" in name:
                weight.data += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return str(folder)
