"""AdamW with the sparse updates and the per-part rates that Thinc's optimizer lacks."""

import torch
from torch import nn

from .network import TopicMemoryNetwork

_WORD_RESIDUAL = "embed.residual"


class NetworkOptimizer:
    """Holds Adam's moments. The settings come with each step, so a schedule can change them."""

    def __init__(self, network: TopicMemoryNetwork) -> None:
        self.parameters = list(network.parameters())
        factors = network.rate_factors()
        groups: dict[float, list[nn.Parameter]] = {}
        self.optimizers: list[torch.optim.Optimizer] = []
        for name, parameter in network.named_parameters():
            if name == _WORD_RESIDUAL:
                # Each row sees few texts, so it has to learn faster than shared weights.
                group = {"params": [parameter], "factor": network.embed.residual_rate}
                self.optimizers.append(torch.optim.SparseAdam([group]))
            else:
                groups.setdefault(factors.get(parameter, 1.0), []).append(parameter)
        dense = [{"params": params, "factor": factor} for factor, params in groups.items()]
        self.optimizers.append(torch.optim.AdamW(dense, fused=True))

    def step(
        self,
        *,
        learn_rate: float,
        betas: tuple[float, float],
        eps: float,
        weight_decay: float,
        grad_clip: float,
    ) -> None:
        """Apply and drop the gradients. As in Thinc, `grad_clip` bounds each tensor's norm."""
        for parameter in self.parameters:
            if grad_clip and parameter.grad is not None:
                if parameter.grad.is_sparse:
                    parameter.grad = parameter.grad.coalesce()
                values = parameter.grad.values() if parameter.grad.is_sparse else parameter.grad
                values.mul_((grad_clip / values.norm()).clamp(max=1.0))
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                rate = learn_rate * group["factor"]
                group.update(lr=rate, betas=betas, eps=eps, weight_decay=weight_decay)
            optimizer.step()
            # None, not zero: momentum must not move a part that sat this step out.
            optimizer.zero_grad(set_to_none=True)
