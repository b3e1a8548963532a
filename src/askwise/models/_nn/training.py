"""The one training loop, and moving weights in and out of the model file."""

import copy
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from askwise._utils.arrays import Bools, Record
from askwise._utils.progress import track

Net = TypeVar("Net", bound=nn.Module)
_seeding = threading.RLock()


@contextmanager
def seeded(seed: int) -> Iterator[np.random.Generator]:
    """Fix PyTorch's random numbers inside, and leave the caller's as they were.

    They are global to the process, so fits in several threads take turns.
    """
    with _seeding, torch.random.fork_rng():
        torch.manual_seed(seed)
        yield np.random.default_rng(seed)


def mixed_precision(device: str, width: int) -> torch.autocast:
    """bfloat16, where the hardware has it and layers are wide enough to gain. Losses need no scaling."""
    kind = torch.device(device).type
    if kind == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        capabilities: Record = getattr(torch.cpu, "get_capabilities", dict)()
        kind, native = "cpu", kind == "cpu" and bool(capabilities.get("avx512_bf16"))
    return torch.autocast(kind, torch.bfloat16, enabled=native and width >= 256, cache_enabled=False)


class Trainer(Generic[Net]):
    """AdamW over one cycle of the learning rate, with a moving average of the weights in `averaged`."""

    def __init__(self, net: Net, steps: int, rate: float, decay: float = 0.0, clip: float | None = None):
        self.net, self.steps, self.rate, self.decay, self.clip = net, steps, rate, decay, clip
        self.averaged = copy.deepcopy(net).eval().requires_grad_(False)
        self.taken = 0
        pairs = zip(net.parameters(), self.averaged.parameters(), strict=True)
        trained = [(live, mean) for live, mean in pairs if live.requires_grad]
        self._live, self._means = ([pair[side] for pair in trained] for side in (0, 1))
        self._moments = [
            (torch.zeros_like(live), torch.zeros_like(live), torch.zeros((), device=live.device))
            for live in self._live
        ]

    def step(self, loss: Tensor) -> None:
        """Descend on `loss`. A step whose loss is not finite is skipped."""
        done = min(self.taken / self.steps, 1.0)
        self.taken += 1
        if not torch.isfinite(loss):
            return
        cycle = min(0.05 + done / 0.05, 0.51 + 0.49 * math.cos(math.pi * done))
        for live in self._live:
            live.grad = None
        loss.backward()
        if self.clip is not None:
            nn.utils.clip_grad_norm_(self._live, self.clip)
        self._descend(self.rate * cycle)
        if self.taken % 4 == 0 or self.taken >= self.steps:
            memory = min(self.taken / 8, self.steps / 20)
            with torch.no_grad():
                torch._foreach_lerp_(list(self._means), list(self._live), min(1.0, 4 / memory))

    @torch.no_grad()
    def _descend(self, rate: float) -> None:
        """The function and not the class `AdamW`, which spends seconds on loading PyTorch's compiler."""
        pairs = zip(self._live, self._moments, strict=True)
        moved = [(live, live.grad, *moments) for live, moments in pairs if live.grad is not None]
        weights, gradients, means, squares, counts = map(list, zip(*moved, strict=True))
        settings: Record = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
        settings |= {"lr": rate, "weight_decay": self.decay, "fused": True}
        adamw(weights, gradients, means, squares, [], counts, **settings)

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
        best, least, stale = self.averaged, math.inf, 0
        self.net.train()
        for step in track(range(1, self.steps + 1), description):
            self.step(loss(self.net))
            if validate is not None and (step % max(1, self.steps // checks) == 0 or step == self.steps):
                with torch.no_grad():
                    found = validate(self.averaged)
                stale += 1
                if found < least:
                    best, least, stale = copy.deepcopy(self.averaged), found, 0
                if stale >= patience:
                    break
        return best


def random_items(rng: np.random.Generator, cases: int, items: int, horizon: int, wide: float = 0.25) -> Bools:
    """Random sets of items: up to `horizon` of them, or in a share `wide` of cases up to all."""
    most = np.where(rng.random(cases) < wide, items, min(horizon, items))
    sizes = rng.integers(0, most + 1)
    noise = rng.random((cases, items), dtype=np.float32)
    bounds = np.c_[np.sort(noise, axis=1), np.ones(cases, np.float32)]
    return noise < bounds[np.arange(cases), sizes][:, None]


def weights_of(net: nn.Module) -> Record:
    return {name: tensor.detach().cpu().numpy() for name, tensor in net.state_dict().items()}


def with_weights(net: Net, weights: Record) -> Net:
    """Load saved weights into `net`, ready for inference."""
    net.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return net.eval().requires_grad_(False)
