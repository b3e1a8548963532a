"""What `acflow` and `eddi` share: one network over the normal scores of the columns and the target."""

import copy
from abc import abstractmethod
from typing import ClassVar, Generic, Self

import numpy as np
import torch
from torch import Tensor

from askwise._utils.arrays import Floats, Ints, Record
from askwise._utils.threads import one_thread
from askwise.errors import AskwiseError
from askwise.models._generative.conditioning import Conditioning
from askwise.models._generative.normal_scores import Cells, NormalScores
from askwise.models._generative.quadrature import TargetGrid
from askwise.models._generative.set_encoder import SetEncoder
from askwise.models._nn.sampling import RowSampler, on_device, target_on_device
from askwise.models._nn.training import Net, Trainer, seeded, weights_of, with_weights
from askwise.models.base import GreedyModel, Layout, Problem

WIDE = 150
"""A table with more columns than this gets a wider, plainer network."""
_MOST_SAMPLES = 1024
_FOLLOW_AT = (1 / 8, 1 / 3)
"""The shares of training at which the masks are brought up to date with the policy."""


class ScoredModel(GreedyModel, Generic[Net]):
    """The target is the last column of the table that the network models."""

    options: ClassVar[Record] = {"samples": 32}
    """`samples`: the draws behind each gain."""
    takes_weights = True
    description: ClassVar[str]
    follows_policy: ClassVar[bool] = True

    def __init__(self, layout: Layout, scores: NormalScores, settings: Record) -> None:
        self.layout = layout
        self.scores = scores
        self.settings = settings
        classes = layout.task.class_count
        self.levels = np.r_[layout.levels, classes]
        self.batch = int(np.clip(2048 // max(1, classes), 8, 128))  # type: ignore[misc]
        self.grid = TargetGrid(scores)
        self.codes = scores.of_levels(self.levels)[:classes, -1]
        """The score of each class."""
        self._columns = [torch.tensor(sorted(item.columns)) for item in layout.catalog.items]
        self.net = self._build(SetEncoder(scores, self.levels, settings["hats"], settings["width"]))

    @abstractmethod
    def _build(self, encoder: SetEncoder) -> Net: ...

    @abstractmethod
    def _loss(self, net: Net, cells: Cells, target: Tensor, masks: Conditioning) -> Tensor: ...

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        table = np.c_[problem.values, problem.target].astype(float)
        scores = NormalScores.fit(table, np.r_[problem.layout.levels, problem.task.class_count])
        settings = cls._settings(problem)
        with seeded(problem.seed, problem.device) as rng, one_thread(len(problem.layout.levels) <= WIDE):
            model = cls(problem.layout, scores, settings)
            model._train(problem, scores.cells(table).single(problem.device), rng)
        return model

    @classmethod
    def _settings(cls, problem: Problem) -> Record:
        samples = (cls.options | problem.options)["samples"]
        if not isinstance(samples, int | np.integer) or not 4 <= samples <= _MOST_SAMPLES:
            raise AskwiseError(
                f"The option 'samples' is a whole number from 4 to {_MOST_SAMPLES}, not {samples!r}."
            )
        rows = len(problem.train)
        columns = len(problem.layout.levels)
        classes = problem.task.class_count
        counts = np.bincount(problem.target, problem.weights, classes) + 1e-3 if classes else np.ones(1)
        return {
            "samples": int(samples),
            "seed": problem.seed % 2**31,
            "width": 96 if columns <= WIDE else 256,
            "hats": int(np.clip(rows**0.5 / 6, 3, np.clip(400 / columns, 3, 19))),
            "dropout": 0.1 if rows < 5000 else 0.0,
            "steps": int(np.clip(45 * rows**0.5, 800, 3500)),
            "rows": 256 if rows >= 5000 and columns <= 30 else 128,
            "paths": 48 if columns <= WIDE else 96,
            "prior": (counts / counts.sum()).tolist(),
        }

    def _train(self, problem: Problem, cells: Cells, rng: np.random.Generator) -> None:
        device = problem.device
        target = target_on_device(problem)
        training_rows = RowSampler(problem.train, problem.weights)
        validation_rows = RowSampler(problem.valid, problem.weights)
        masks = self._masks(rng, device)
        steps = max(40, round(problem.effort * self.settings["steps"]))
        trainer = Trainer(self.net.to(device), steps, rate=8e-3, decay=0.05, clip=2.0)
        follow_at = [int(share * steps) for share in _FOLLOW_AT]

        def loss_on(net: Net, rows: Ints, masks: Conditioning) -> Tensor:
            index = on_device(rows, device)
            return self._loss(net, cells[index], target[index], masks)

        def loss(net: Net) -> Tensor:
            if self.follows_policy and steps >= 500 and trainer.taken in follow_at:
                self._adopt(trainer.averaged)
                masks.follow(self.gains, problem.values[training_rows.draw(self.settings["paths"], rng)])
            return loss_on(net, training_rows.draw(self.settings["rows"], rng), masks)

        def validate(net: Net) -> float:
            same = self._masks(np.random.default_rng(problem.seed), device)
            return sum(float(loss_on(net, validation_rows.draw(512, same.rng), same)) for _ in range(4))

        checked = validate if len(problem.valid) and steps >= 200 else None
        self._adopt(trainer.run(loss, self.description, checked, checks=12, patience=4))
        if len(problem.valid):
            rows = validation_rows.draw(4096, rng)
            known = masks.with_target(len(rows), 0.0).cpu().numpy()[:, :-1]
            self._tune(np.where(known, problem.values[rows], np.nan), problem.target[rows])

    def _masks(self, rng: np.random.Generator, device: str) -> Conditioning:
        """The more columns there are, the less a random set resembles what the policy buys."""
        if len(self.layout.levels) <= WIDE:
            return Conditioning(self.layout, rng, device=device)
        return Conditioning(self.layout, rng, wide=0.1, followed=0.75, device=device)

    def _tune(self, values: Floats, target: Floats) -> None:
        """Set what is left to set after training, on states of validation rows."""

    def _adopt(self, net: Net) -> None:
        """Advise with a copy of `net` in double precision.

        A draw can jump from one component or atom to the next. In double precision, the rounding
        that differs between batch sizes is too small to tip one over.
        """
        self.net = copy.deepcopy(net).cpu().double()

    def _state(self, values: Floats) -> tuple[Tensor, Tensor]:
        """The scores of `values` and of an unknown target, and which are known."""
        cells = self.scores.cells(np.c_[values, np.full(len(values), np.nan)])
        return cells.middle, cells.known

    def to_record(self) -> Record:
        weights = {name: array.astype(np.float32) for name, array in weights_of(self.net).items()}
        return {"settings": self.settings, "scores": self.scores.to_record(), "weights": weights}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        with seeded(0):
            model = cls(layout, NormalScores(**record["scores"]), record["settings"])
        model._adopt(with_weights(model.net, record["weights"]))
        return model
