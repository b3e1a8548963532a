"""The `vit` method, as the rest of askwise sees it."""

import hashlib
from dataclasses import asdict
from typing import ClassVar, Self

import numpy as np
import torch

from askwise._utils.arrays import Bools, Floats, Record
from askwise.errors import AskwiseError
from askwise.models._nn.training import seeded, weights_of, with_weights
from askwise.models.base import GreedyModel, Layout, Problem, known_in
from askwise.models.vit.backbone import Backbone, Shape
from askwise.models.vit.episodes import Episodes
from askwise.models.vit.fitting import train
from askwise.models.vit.predictor import Predictor, slots
from askwise.models.vit.pretrained import pretrained
from askwise.models.vit.valuer import Valuer
from askwise.schema.images import ImageSchema

TOKENS_AT_ONCE = 2048


class Vit(GreedyModel):
    """The gain of a patch is the prediction's entropy, or variance, times the share that it would remove."""

    options: ClassVar[Record] = {"backbone": "facebook/dinov2-small", "layers": None}
    """`layers` is how many of the backbone's last layers are trained: a third on a CPU, all on a GPU."""
    takes_ordered = False
    takes_patches = True
    default_patch = 16
    batch = 128

    def __init__(self, predictor: Predictor, valuer: Valuer, image: Record, layout: Layout) -> None:
        self.predictor, self.valuer, self.image, self.layout = predictor, valuer, image, layout
        self._columns = np.array([item.columns[0] for item in layout.catalog.items])
        self._recent: dict[bytes, Floats] = {}

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        if problem.values.ndim != 3:
            raise AskwiseError(
                "The method 'vit' works on images, and this is a table. Choose another method, or give a "
                "folder of class folders, an .npz file or an array of images."
            )
        options = cls.options | problem.options
        schema = ImageSchema.from_record(options["image"])
        with seeded(problem.seed) as rng:
            backbone = pretrained(str(options["backbone"]), schema.grid, schema.overview)
            layers = _layers(options["layers"], backbone.shape.depth, problem.device)
            networks = _networks(backbone, schema, problem.layout)
            predictor, valuer = train(*networks, Episodes(problem, schema.grid, schema.overview, rng), layers)
        fitted = cls(predictor, valuer, options["image"], problem.layout)
        # The file holds the layers in half precision, and a model must answer alike once it is saved.
        return cls.from_record(fitted.to_record(), problem.layout)

    def predict(self, values: Floats) -> Floats:
        return self._answers(values)[:, : self.layout.classes or 2]

    def gains(self, values: Floats, offer: Bools) -> Floats:
        """The overview is free and taken at once, so it is given no gain."""
        gains = np.zeros(values.shape[:2])
        gains[:, : len(self.valuer.grid)] = self._answers(values)[:, self.layout.classes or 2 :]
        return gains[:, self._columns]

    def _answers(self, values: Floats) -> Floats:
        """For each case its prediction, then the gain of each patch.

        A step asks for one and then the other, so the last batch is remembered by its content.
        """
        known = known_in(values)
        keys = [
            hashlib.sha256(mask.tobytes() + case[mask].tobytes()).digest()
            for case, mask in zip(values, known, strict=True)
        ]
        recent = self._recent
        found = {key: recent[key] for key in keys if key in recent}
        fresh = np.array(list({key: row for row, key in enumerate(keys) if key not in found}.values()), int)
        counts = known[fresh].sum(axis=1)
        for count in np.unique(counts):
            alike, size = fresh[counts == count], max(1, TOKENS_AT_ONCE // (count + 8))
            for rows in np.split(alike, range(size, len(alike), size)):
                places, present = slots(known[rows])
                answers = self._answer(values[rows[:, None], places].astype(np.float32), places, present)
                found.update(zip((keys[row] for row in rows), answers, strict=True))
        if len(fresh):
            self._recent = found
        width = (self.layout.classes or 2) + len(self.valuer.grid)
        return np.array([found[key] for key in keys]).reshape(len(keys), width)

    @torch.no_grad()
    def _answer(self, *inputs: np.ndarray) -> Floats:
        reading = self.predictor(*map(torch.tensor, inputs))
        outputs = reading.outputs.where(
            reading.present.any(dim=1, keepdim=True), self.predictor.blank
        ).double()
        uncertainty = self.predictor.uncertainty(outputs)
        gains = self.valuer(reading, uncertainty.float()).sigmoid() * uncertainty[:, None]
        return torch.cat([self.predictor.prediction(outputs), gains], dim=1).numpy()

    def to_record(self) -> Record:
        predictor = {
            name: array.astype(np.float16) if name.startswith("backbone.blocks") else array
            for name, array in weights_of(self.predictor).items()
        }
        shape = asdict(self.predictor.backbone.shape)
        return {
            "image": self.image,
            "shape": shape,
            "predictor": predictor,
            "valuer": weights_of(self.valuer),
        }

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        schema = ImageSchema.from_record(record["image"])
        with seeded(0):
            predictor, valuer = _networks(Backbone(Shape(**record["shape"])), schema, layout)
        with_weights(predictor, record["predictor"])
        with_weights(valuer, record["valuer"])
        return cls(predictor, valuer, record["image"], layout)


def _networks(backbone: Backbone, schema: ImageSchema, layout: Layout) -> tuple[Predictor, Valuer]:
    return Predictor(backbone, layout.classes), Valuer(backbone.shape.width, schema.grid, schema.overview)


def _layers(asked: object, depth: int, device: str) -> int:
    if asked is None:
        return max(1, depth // 3) if device == "cpu" else depth
    if str(asked) not in map(str, range(depth + 1)):
        raise AskwiseError(
            f"The option 'layers' must be from 0 to {depth} for this backbone, and not {asked!r}."
        )
    return int(str(asked))
