"""What `acflow` and `eddi` share: one network over the normal scores of the columns and the target."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, Generic, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.threads import one_thread
from askwise.catalog.situation import Situation
from askwise.errors import AskwiseError
from askwise.models._generative.normal_scores import Cells, NormalScores, TargetGrid
from askwise.models._nn.training import (
    Net,
    RowSampler,
    Trainer,
    on_device,
    random_items,
    seeded,
    target_on_device,
    weights_of,
    with_weights,
)
from askwise.models._rollouts import after, prefixes, roll_out
from askwise.models.base import GreedyModel, Layout, Problem

_LONGEST_PATH = 20
WIDE = 150
"""A table with more columns than this gets a wider, plainer network."""
_MOST_SAMPLES = 1024
_FOLLOW_AT = (1 / 8, 1 / 3)
"""The shares of training at which the masks are brought up to date with the policy."""


class Conditioning:
    """Random sets of items, leaning to those that the policy buys once `follow` has seen it.

    A set never depends on the row that it is used for, so every conditional keeps its meaning.
    """

    def __init__(
        self,
        layout: Layout,
        rng: np.random.Generator,
        wide: float = 0.25,
        followed: float = 0.5,
        device: str = "cpu",
    ) -> None:
        """A share `wide` of the random sets goes past the horizon, and `followed` of all sets are paths."""
        self.layout = layout
        self.rng = rng
        self.wide = wide
        self.device = device
        self.has_panels = any(len(item.columns) > 1 for item in layout.catalog.items)
        self.followed = followed
        self._paths = np.zeros((0, len(layout.catalog)), bool)

    def with_target(self, cases: int, share: float) -> Tensor:
        """(cases, columns + 1). The last column, the target, is in a `share` of the sets."""
        return on_device(np.c_[self._draw(cases), self.rng.random(cases) < share], self.device)

    def _draw(self, cases: int) -> Bools:
        catalog = self.layout.catalog
        rng = self.rng
        items = random_items(rng, cases, len(catalog), self.layout.horizon, self.wide)
        kind = rng.random((cases, 1))
        if self.layout.ordered:
            # 35% of the sets hold every step up to some time, and 15% some of those steps.
            early = prefixes(rng, catalog, cases) & (items | (kind < 0.35))
            items = np.where(kind < 0.5, early, items)
        elif len(self._paths):
            paths = self._paths[rng.integers(len(self._paths), size=cases)]
            extra = rng.random(paths.shape) < 0.5 / len(catalog)
            items = np.where(kind < self.followed, paths | extra, items)
        free = catalog.given_free & (rng.random((cases, 1)) < 0.7)
        columns = catalog.columns_of(items | free)
        if self.has_panels:  # A panel can come back in part.
            columns &= (kind < 0.85) | (rng.random(columns.shape) < 0.5)
        return columns

    def follow(self, gains: Callable[[Floats, Bools], Floats], values: Floats) -> None:
        """Buy greedily, with a little noise, for a few rows of `values`, and keep each set on the way."""
        if self.layout.ordered:
            return

        def scores(known: Floats, situation: Situation, _: Ints) -> Floats:
            noise = self.rng.lognormal(0, 0.3, situation.offer.shape)
            return situation.per_cost(gains(known, situation.offer)) * noise

        steps = min(self.layout.horizon, _LONGEST_PATH)
        path = roll_out(replace(self.layout, horizon=steps), values, scores)
        sets = [after(self.layout.catalog, path, np.full(len(path), step + 1)) for step in range(steps)]
        self._paths = np.concatenate(sets)


class SetEncoder(nn.Module):
    """The sum, over the known cells, of a learned vector function of each one's score.

    The function is a linear spline with `hats` bumps for a number, and a look-up for a category.
    """

    owner: Tensor
    """(bumps,): the column of each bump."""
    centre: Tensor
    reach: Tensor
    """With `centre`, where each bump lies among the ranks of its column, from 0 to 1."""
    height: Tensor

    def __init__(self, scores: NormalScores, levels: Ints, hats: int, width: int) -> None:
        super().__init__()
        self.hats = hats
        ranks = torch.special.ndtr(scores.of_levels(levels)).T.numpy()
        centres = [ranks[column, :n] if n else np.linspace(0, 1, hats) for column, n in enumerate(levels)]
        reaches = [np.minimum(np.diff(at, prepend=-9), np.diff(at, append=9)) for at in centres]
        owner = np.repeat(np.arange(len(levels)), [len(at) for at in centres])
        self._target_bumps = slice(-len(centres[-1]), None)
        is_category = levels[owner] > 0
        height = np.where(is_category, 1.5, np.clip(hats / 9, 0.5, 2.0))
        self.register_buffer("owner", torch.tensor(owner), persistent=False)
        self.register_buffer("centre", torch.tensor(np.concatenate(centres)).float(), persistent=False)
        self.register_buffer("reach", torch.tensor(np.concatenate(reaches)).float(), persistent=False)
        self.register_buffer("height", torch.tensor(height).float(), persistent=False)

        std = 0.5 * min(len(levels), 32) ** -0.5
        self.linear = nn.Parameter(torch.randn(2, len(levels), width) * std)
        # A spline starts straight, since random wiggles would outlast a short fit.
        self.bumps = nn.Parameter(
            torch.randn(len(owner), width) * std / 2 * torch.tensor(is_category)[:, None]
        )

    def forward(self, scores: Tensor, known: Tensor, columns: Tensor | None = None) -> Tensor:
        """`scores` and `known` are (..., columns): all columns, or those in the sorted `columns`."""
        linear: Tensor = self.linear
        owner = self.owner
        used: Tensor | slice = slice(None)
        if columns is not None:
            used = torch.isin(owner, columns).nonzero()[:, 0]
            linear = linear[:, columns]
            owner = torch.searchsorted(columns, owner[used])
        scores = torch.where(known, scores, 0.0)
        straight = scores.clamp(-4, 4) @ linear[0] + known.to(scores.dtype) @ linear[1]
        ranks = torch.where(known, torch.special.ndtr(scores), -99.0)[..., owner]
        return straight + self._bumps(ranks, used)

    def of_target(self, scores: Tensor) -> Tensor:
        """What the last column adds to the sum."""
        ranks = torch.special.ndtr(scores[..., None])
        return self._straight(scores, -1) + self._bumps(ranks, self._target_bumps)

    def of_cells(self, scores: Tensor, columns: Tensor) -> Tensor:
        """(..., width): what each cell adds to the sum, where `columns` numbers the last axis of `scores`.

        A cell reaches only the bumps on either side of it.
        """
        ranks = torch.special.ndtr(scores).contiguous()
        # Spaced two apart, the bumps of all columns lie in order on one line.
        line = 2 * self.owner + self.centre
        above = torch.searchsorted(line, 2 * columns + ranks).clamp(1, len(line) - 1)
        near = torch.stack([above - 1, above], dim=-1)
        heights = self._heights(ranks[..., None], near) * (self.owner[near] == columns[:, None])
        pairs = near.view(-1, 2)
        bumps = embedding_bag(pairs, self.bumps, mode="sum", per_sample_weights=heights.view_as(pairs))
        straight = self._straight(scores, columns)
        return straight + bumps.view_as(straight)

    def _straight(self, scores: Tensor, columns: Tensor | int) -> Tensor:
        """(..., width): the part of each cell's function that is a straight line."""
        return scores[..., None].clamp(-4, 4) * self.linear[0, columns] + self.linear[1, columns]

    def _bumps(self, ranks: Tensor, used: Tensor | slice) -> Tensor:
        """The sum of the bumps `used`, where `ranks` holds the rank of each one's cell."""
        return self._heights(ranks, used) @ self.bumps[used]

    def _heights(self, ranks: Tensor, used: Tensor | slice) -> Tensor:
        """How high each of the bumps `used` stands at its rank in `ranks`."""
        distance = (ranks - self.centre[used]).abs() / self.reach[used]
        return (1 - distance).relu() * self.height[used]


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
