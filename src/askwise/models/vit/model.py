"""The `vit` method, as the rest of askwise sees it."""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict
from typing import ClassVar, Self

import numpy as np
import torch

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise.errors import AskwiseError
from askwise.models._nn.training import seeded, weights_of, with_weights
from askwise.models.base import GreedyModel, Layout, Problem, known_in
from askwise.models.vit.backbone import Backbone, Shape
from askwise.models.vit.episodes import Episodes
from askwise.models.vit.fitting import train
from askwise.models.vit.networks import Predictor, Valuer, slots
from askwise.models.vit.pretrained import pretrained
from askwise.schema.images import ImageSchema

TOKENS_AT_ONCE = 2048


class Vit(GreedyModel):
    """The gain of a patch is the prediction's entropy, or variance, times the share that it would remove."""

    options: ClassVar[Record] = {"backbone": "facebook/dinov2-small", "layers": None}
    """`layers` is how many of the backbone's last layers are trained. By default, all are."""
    takes_ordered = False
    takes_patches = True
    takes_weights = True
    default_patch = 16
    batch = 128

    def __init__(self, predictor: Predictor, valuer: Valuer, image: Record, layout: Layout) -> None:
        self.predictor = predictor
        self.valuer = valuer
        self.image = image
        self.layout = layout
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
        with seeded(problem.seed, problem.device) as rng:
            backbone = pretrained(str(options["backbone"]), schema.grid, schema.overview)
            layers = _layers(options["layers"], backbone.shape.depth)
            predictor, valuer = _networks(backbone, schema, problem.layout)
            episodes = Episodes(problem, schema.grid, schema.overview, rng)
            predictor, valuer = train(predictor, valuer, episodes, layers)
        fitted = cls(predictor, valuer, options["image"], problem.layout)
        # The file holds the layers in half precision, and a model must answer alike once it is saved.
        return cls.from_record(fitted.to_record(), problem.layout)

    def predict(self, values: Floats) -> Floats:
        return self._answers(values)[:, : self.layout.task.width]

    def gains(self, values: Floats, offer: Bools) -> Floats:
        """The overview is free and taken at once, so it is given no gain."""
        gains = np.zeros(values.shape[:2])
        gains[:, : len(self.valuer.grid)] = self._answers(values)[:, self.layout.task.width :]
        return gains[:, self._columns]

    def _answers(self, values: Floats) -> Floats:
        """As `evaluate`. A step asks for predictions and then for gains, so the last batch is remembered."""
        known = known_in(values)
        keys = [_digest(case, mask) for case, mask in zip(values, known, strict=True)]
        recent = self._recent
        answers = {key: recent[key] for key in keys if key in recent}
        new_rows = {key: row for row, key in enumerate(keys) if key not in answers}
        for rows in _batches(np.array(list(new_rows.values()), int), known):
            places, present = slots(known[rows])
            evaluated = self.evaluate(values[rows[:, None], places], places, present)
            answers.update({keys[row]: answer for row, answer in zip(rows, evaluated, strict=True)})
        if new_rows:
            self._recent = answers
        width = self.layout.task.width + len(self.valuer.grid)
        return np.array([answers[key] for key in keys]).reshape(len(keys), width)

    @torch.no_grad()
    def evaluate(self, patches: Floats, places: Ints, present: Bools) -> Floats:
        """For each case its prediction, then each patch's gain. The arguments are `Backbone.forward`'s."""
        device = self.predictor.blank.device
        encoding = self.predictor(
            torch.tensor(patches, dtype=torch.float32, device=device),
            torch.tensor(places, device=device),
            torch.tensor(present, device=device),
        )
        knows_any = encoding.present.any(dim=1, keepdim=True)
        outputs = torch.where(knows_any, encoding.outputs, self.predictor.blank).double()
        uncertainty = self.predictor.uncertainty(outputs)
        gains = self.valuer(encoding, uncertainty.float()).sigmoid() * uncertainty[:, None]
        return torch.cat([self.predictor.prediction(outputs), gains], dim=1).cpu().numpy()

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


def _digest(case: Floats, known: Bools) -> bytes:
    return hashlib.sha256(known.tobytes() + case[known].tobytes()).digest()


def _batches(rows: Ints, known: Bools) -> Iterator[Ints]:
    """`rows` in batches of cases that know equally many patches, and so need no padding."""
    counts = known[rows].sum(axis=1)
    for count in np.unique(counts):
        alike = rows[counts == count]
        size = max(1, TOKENS_AT_ONCE // (count + 8))
        yield from np.split(alike, range(size, len(alike), size))


def _networks(backbone: Backbone, schema: ImageSchema, layout: Layout) -> tuple[Predictor, Valuer]:
    predictor = Predictor(backbone, layout.task.class_count)
    valuer = Valuer(backbone.shape.width, schema.grid, schema.overview)
    return predictor, valuer


def _layers(asked: object, depth: int) -> int:
    if asked is None:
        return depth
    if str(asked) not in map(str, range(depth + 1)):
        raise AskwiseError(
            f"The option 'layers' must be from 0 to {depth} for this backbone, and not {asked!r}."
        )
    return int(str(asked))
