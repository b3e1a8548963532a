"""What is read from a pretrained model, whichever library saved it, and how a reading can fail."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from torch import Tensor

from askwise.errors import AskwiseError, listing
from askwise.models.vit.backbone import Backbone

_WHAT_TO_GIVE = (
    "Set the option 'backbone' to a model on Hugging Face, or to a folder that holds its config.json, "
    "its model.safetensors, and its preprocessor_config.json if it has one."
)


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
