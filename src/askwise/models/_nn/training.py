"""What the methods that use PyTorch share: batches of rows, the first layer, and the one training loop."""

import copy
import math
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.progress import track
from askwise.models._nn.knots import Bags, Knots
from askwise.models.base import Problem

Net = TypeVar("Net", bound=nn.Module)
_AVERAGE_EVERY = 4
"""Steps between updates of the moving average."""
_seeding = threading.RLock()


class RowSampler:
    """Draws from `rows`, with replacement and in proportion to their weights.

    A plain mean over such a batch estimates the weighted mean over all of them.
    """

    def __init__(self, rows: Ints, weights: Floats | None) -> None:
        """`weights` has an entry for every row of the table. None means that they are equal."""
        self.rows = rows
        self._ends = None if weights is None else np.cumsum(weights[rows])

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        if self._ends is None:
            return rng.choice(self.rows, count)
        return self.rows[np.searchsorted(self._ends, rng.random(count) * self._ends[-1])]

    def spread(self, most: int, rng: np.random.Generator) -> Ints:
        """Up to `most` rows for a validation mean. Without weights, none comes twice."""
        if self._ends is None or not len(self.rows):
            return rng.permutation(self.rows)[:most]
        count = min(most, 4 * len(self.rows))
        marks = (np.arange(count) + rng.random()) / count
        return self.rows[np.searchsorted(self._ends, marks * self._ends[-1])]


def on_device(array: np.ndarray, device: str | torch.device) -> Tensor:
    """`array` as a tensor there. The copy does not wait for the device to finish its other work."""
    is_cuda = torch.device(device).type == "cuda"
    return torch.from_numpy(np.ascontiguousarray(array)).to(device, non_blocking=is_cuda)


def target_on_device(problem: Problem) -> Tensor:
    """(rows,): the class numbers, or the standardised numbers in single precision."""
    return on_device(
        problem.target.astype(np.float32 if problem.task.is_numeric else np.int64), problem.device
    )


class KnotLayer(nn.Module):
    """Learns the table of `Knots` as centred steps from knot to knot, so that neighbours learn together."""

    steps: Tensor
    owner: Tensor

    def __init__(self, knots: Knots, places: Floats, width: int, spread: float) -> None:
        super().__init__()
        self.register_buffer("steps", torch.from_numpy(_steps(knots, places)))
        levels = knots.levels[knots.levels > 0]
        self.register_buffer("owner", torch.from_numpy(np.repeat(np.arange(len(levels)), levels)))
        self.numbers = nn.Parameter(torch.randn(*self.steps.shape[:2], width) * spread)
        self.categories = nn.Parameter(torch.randn(int(levels.sum()), width) * spread)
        self.known = nn.Parameter(torch.randn(len(levels), width) * spread)

    def table(self, damping: Tensor | float = 1.0) -> Tensor:
        """(knots.rows, width). `damping`, (categories, 1), multiplies what sets each category apart."""
        numbers = (self.steps @ self.numbers).flatten(0, 1)
        if not len(self.owner):
            return numbers
        return torch.cat([numbers, damping * self.categories + self.known.index_select(0, self.owner)])


def summed(table: Tensor, bags: Bags) -> Tensor:
    rows, starts, weights = (torch.from_numpy(part).to(table.device) for part in bags)
    return nn.functional.embedding_bag(
        rows, table, starts, mode="sum", per_sample_weights=weights.to(table.dtype), include_last_offset=True
    )


def _steps(knots: Knots, places: Floats) -> Floats:
    """(numeric columns, knots, features): the mask, then each ramp less its mean, together of variance 1."""
    most = knots.grid.shape[1]
    steps = np.tile(np.tri(most, dtype=np.float32), ((knots.levels == 0).sum(), 1, 1))
    for block, column in zip(steps, np.flatnonzero(knots.levels == 0), strict=True):
        seen = places[:: 1 + len(places) // 5000, column]
        ramps = (np.r_[seen[~np.isnan(seen)], 0][:, None] - np.arange(most - 1)).clip(0, 1)
        block[:, 1:] = (block[:, 1:] - ramps.mean(axis=0)) / np.sqrt(ramps.var(axis=0).sum() + 0.05)
    return steps


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[np.random.Generator]:
    """Seed PyTorch on the CPU and on `device`, and restore the caller's random state afterwards.

    No other device is touched. The state is global to the process, so fits in several threads take turns.
    """
    place = torch.device(device)
    accelerators = [] if place.type == "cpu" else [place]
    with _seeding, torch.random.fork_rng(accelerators, device_type=place.type):
        torch.default_generator.manual_seed(seed)
        for accelerator in accelerators:
            state = torch.Generator(accelerator).manual_seed(seed).get_state()
            torch.get_device_module(accelerator).set_rng_state(state, accelerator)
        yield np.random.default_rng(seed)


def mixed_precision(device: str, width: int) -> torch.autocast:
    """bfloat16, where the hardware has it and layers are wide enough to gain. Losses need no scaling."""
    if torch.device(device).type == "cuda":
        kind = "cuda"
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        kind = "cpu"
        capabilities: Record = getattr(torch.cpu, "get_capabilities", dict)()
        native = device == "cpu" and bool(capabilities.get("avx512_bf16"))
    return torch.autocast(kind, torch.bfloat16, enabled=native and width >= 256, cache_enabled=False)


class Trainer(Generic[Net]):
    """AdamW over one cycle of the learning rate, with a moving average of the weights in `averaged`.

    `rate` is the peak learning rate, `decay` the weight decay, and `clip` the largest norm of a gradient.
    `rate_shares` holds the weights that learn more slowly or quickly, each with its multiple of `rate`.
    """

    def __init__(
        self,
        net: Net,
        steps: int,
        rate: float,
        decay: float = 0.0,
        clip: float | None = None,
        rate_shares: Mapping[nn.Parameter, float] | None = None,
    ) -> None:
        self.net = net
        self.steps = steps
        self.rate = rate
        self.clip = clip
        self.taken = 0
        self.best_step = steps
        """The step after which `run` kept the network that it returns."""
        self._trained = [weight for weight in net.parameters() if weight.requires_grad]
        by_share: dict[float, list[nn.Parameter]] = {}
        for weight in self._trained:
            by_share.setdefault((rate_shares or {}).get(weight, 1.0), []).append(weight)
        groups = [{"params": weights, "share": share} for share, weights in by_share.items()]
        self._optimiser = torch.optim.AdamW(groups, weight_decay=decay, fused=True)
        self._average = AveragedModel(net, multi_avg_fn=partial(_moving_average, steps))
        self.averaged = cast(Net, self._average.module).eval().requires_grad_(False)

    def step(self, loss: Tensor) -> None:
        """Descend on `loss`. A step whose loss is not finite is skipped."""
        rate = self.rate * _one_cycle(self.taken / self.steps)
        self.taken += 1
        if not torch.isfinite(loss):
            return
        self._optimiser.zero_grad()
        loss.backward()
        if self.clip is not None:
            nn.utils.clip_grad_norm_(self._trained, self.clip)
        for group in self._optimiser.param_groups:
            group["lr"] = group["share"] * rate
        self._optimiser.step()
        if self.taken % _AVERAGE_EVERY == 0 or self.taken >= self.steps:
            self._average.update_parameters(self.net)

    def run(
        self,
        loss: Callable[[Net], Tensor],
        description: str,
        validate: Callable[[Net], float] | None = None,
        checks: int = 20,
        patience: int = 6,
    ) -> Net:
        """Take every step and return the averaged network.

        With `validate`, return the one with the least validation loss over `checks` evenly spaced
        checks, and stop after `patience` of them without a better one.
        """
        best = self.averaged
        least_loss = math.inf
        checks_since_best = 0
        interval = max(1, self.steps // checks)
        self.net.train()
        for step in track(range(1, self.steps + 1), description):
            self.step(loss(self.net))
            if validate is None or (step % interval and step < self.steps):
                continue
            with torch.no_grad():
                validation_loss = validate(self.averaged)
            checks_since_best += 1
            if validation_loss < least_loss:
                best = copy.deepcopy(self.averaged)
                self.best_step = step
                least_loss = validation_loss
                checks_since_best = 0
            if checks_since_best >= patience:
                break
        return best


def _one_cycle(progress: float) -> float:
    """The share of the peak learning rate: a warm-up over the first 5%, then a cosine down to 2%."""
    warm_up = 0.05 + progress / 0.05
    cosine = 0.51 + 0.49 * math.cos(math.pi * min(progress, 1.0))
    return min(warm_up, cosine)


def _moving_average(steps: int, averages: Any, weights: Any, updates: Tensor | int) -> None:
    """An exponential average over the last eighth of the steps so far, and at most 5% of all `steps`."""
    taken = _AVERAGE_EVERY * (int(updates) + 1)
    window = min(taken / 8, steps / 20)
    decay = max(0.0, 1 - _AVERAGE_EVERY / window)
    get_ema_multi_avg_fn(decay)(averages, weights, updates)


def random_items(rng: np.random.Generator, cases: int, items: int, horizon: int, wide: float = 0.25) -> Bools:
    """(cases, items): random sets of up to `horizon` items, or in a share `wide` of cases up to all."""
    most = np.where(rng.random(cases) < wide, items, min(horizon, items))
    sizes = rng.integers(0, most + 1)
    noise = rng.random((cases, items), dtype=np.float32)
    thresholds = np.c_[np.sort(noise, axis=1), np.ones(cases, np.float32)]
    return noise < thresholds[np.arange(cases), sizes][:, None]


def weights_of(net: nn.Module) -> Record:
    return {name: tensor.detach().cpu().numpy() for name, tensor in net.state_dict().items()}


def with_weights(net: Net, weights: Record) -> Net:
    """Load saved weights into `net`, ready for inference."""
    net.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return net.eval().requires_grad_(False)
