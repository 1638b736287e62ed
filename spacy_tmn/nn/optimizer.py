"""AdamW with the sparse updates and the per-part rates that Thinc's optimizer lacks."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from .network import TopicMemoryNetwork


class NetworkOptimizer:
    """Updates a network by AdamW. Settings come with each step, so a schedule can change them.

    It calls PyTorch's function and not its class, which takes seconds to import the compiler.
    """

    def __init__(self, network: TopicMemoryNetwork) -> None:
        self._network = network
        self._factors = network.rate_factors()
        self._moments: dict[Tensor, tuple[Tensor, Tensor, Tensor]] = {
            weight: (torch.zeros_like(weight), torch.zeros_like(weight), weight.new_zeros(()))
            for weight in network.parameters()
        }
        residual = network.embed.residual
        self._row_gradients = None if residual is None else torch.zeros_like(residual)
        self._n_row_steps = 0

    @torch.no_grad()
    def step(self, settings: Any, scale: float) -> None:
        """Apply and drop the gradients.

        Args:
            settings: A Thinc optimizer. As there, its `grad_clip` bounds each tensor's norm.
            scale: Multiplies its learning rate.
        """
        rate = scale * settings.learn_rate
        groups: dict[float, list[Any]] = {}
        for weight, moments in self._moments.items():
            # None, not zero: momentum must not move a part that sits a step out.
            gradient, weight.grad = weight.grad, None
            if gradient is not None and gradient.is_sparse:
                # Each row sees few texts, so it has to learn faster than shared weights.
                row_rate = rate * self._network.embed.residual_rate
                self._step_rows(weight, gradient, settings, row_rate)
            elif gradient is not None:
                if settings.grad_clip:
                    gradient *= (settings.grad_clip / gradient.norm()).clamp(max=1.0)
                group = groups.setdefault(self._factors.get(weight, 1.0), [])
                group.append((weight, gradient.contiguous(), *moments))
        for factor, group in groups.items():
            weights, gradients, means, squares, counts = map(list, zip(*group, strict=True))
            adamw(
                *(weights, gradients, means, squares, [], counts),
                fused=True,
                amsgrad=False,
                maximize=False,
                beta1=settings.b1,
                beta2=settings.b2,
                eps=settings.eps,
                lr=rate * factor,
                weight_decay=settings.L2,
            )

    def _step_rows(self, weight: Tensor, sparse: Tensor, settings: Any, rate: float) -> None:
        """Update rows as `torch.optim.SparseAdam` does, without waiting for a GPU to deduplicate.

        Here a row that comes twice gets the same update twice over, and is written with it.
        """
        assert self._row_gradients is not None
        rows, values = sparse._indices()[0], sparse._values()
        gradient = self._row_gradients.index_add_(0, rows, values).index_select(0, rows)
        self._row_gradients.index_fill_(0, rows, 0)
        if settings.grad_clip:
            norm = (gradient * values).sum().abs().sqrt()  # It counts each distinct row once.
            gradient *= (settings.grad_clip / norm).clamp(max=1.0)
        means, squares, _ = self._moments[weight]
        mean = means.index_select(0, rows).lerp_(gradient, 1 - settings.b1)
        square = squares.index_select(0, rows).lerp_(gradient.square_(), 1 - settings.b2)
        means.index_copy_(0, rows, mean)
        squares.index_copy_(0, rows, square)
        self._n_row_steps += 1
        n_steps = self._n_row_steps
        bias_correction = (1 - settings.b2**n_steps) ** 0.5 / (1 - settings.b1**n_steps)
        change = mean.div_(square.sqrt_().add_(settings.eps))
        updated = weight.index_select(0, rows).sub_(change, alpha=rate * bias_correction)
        weight.index_copy_(0, rows, updated)
