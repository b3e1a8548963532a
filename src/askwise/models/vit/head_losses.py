"""The value head's loss, and a solver for the few weights that are fitted on all their rows at once."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional


def value_loss(logits: Tensor, bought: Tensor, uncertainty: Tensor, gained: Tensor) -> Tensor:
    """(cases,): the Poisson loss of the expected gain of the patches `bought`, against what they `gained`.

    Patch i removes the share s_i = sigmoid(logit_i) of what the others leave, so together they are expected
    to gain uncertainty * (1 - Π(1 - s_i)). Like squared error, this loss is least at the mean. Unlike it,
    it ranks small gains as well as large ones. `logits` and `bought` are (cases, patches).
    """
    log_share_left = (functional.logsigmoid(-logits) * bought).sum(dim=1)
    expected = -uncertainty * torch.expm1(log_share_left) + 1e-6
    return expected - gained * expected.log()


def minimise(loss: Callable[[], Tensor], parameters: list[Tensor]) -> None:
    optimiser = torch.optim.LBFGS(parameters, max_iter=60, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimiser.zero_grad()
        value = loss()
        value.backward()
        return value

    optimiser.step(closure)
