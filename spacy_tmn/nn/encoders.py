"""From a sequence, (B, S, E), and its lengths, (B,), to one vector a text."""

import math
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .batch import add_up

_LONGEST_SPAN = 400
"""For how many words, at most, a new LSTM's cells remember."""


class Convolution(nn.Module):
    """Maps every window that holds a token linearly: (B, S, E) to (B, S + window - 1, F).

    There is no bias, so padding stays zero and needs no mask, and the output is
    exactly the sum of what each token puts in.
    """

    def __init__(self, *, window: int, input_width: int, n_filters: int) -> None:
        super().__init__()
        self.window = window
        self.linear = nn.Linear(window * input_width, n_filters, bias=False)

    def forward(self, sequence: Tensor) -> Tensor:
        if self.window > 1:
            edge = self.window - 1
            padded = F.pad(sequence, (0, 0, edge, edge))
            n_windows = sequence.shape[1] + edge
            sequence = torch.cat([padded[:, i : i + n_windows] for i in range(self.window)], -1)
        return self.linear(sequence)


class CNN(nn.Module):
    """Encodes a text by max-pooled convolutions (Kim, 2014), and optionally Σ U / √length.

    Args:
        input_width: E.
        windows: How many words each group of filters spans.
        n_filters: The number of filters for each window.
        depth: The number of convolutions before the pooling.
        sum_words: Whether the sum of the words joins the pooled filters.
        dense_width: The width of a layer after the pooling, or 0 for none.
    """

    def __init__(
        self,
        *,
        input_width: int,
        windows: Sequence[int],
        n_filters: int,
        depth: int,
        sum_words: bool,
        dense_width: int,
    ) -> None:
        super().__init__()
        self.depth = depth
        self.sum_words = sum_words
        self.towers = nn.ModuleList(
            _tower(window, input_width, n_filters, depth) for window in windows
        )
        pooled_width = len(windows) * n_filters + (input_width if sum_words else 0)
        self.dense = nn.Linear(pooled_width, dense_width, bias=False) if dense_width else None
        self.output_width = dense_width or pooled_width

    def forward(self, sequence: Tensor, lengths: Tensor) -> Tensor:
        # `_max` is quicker, but only `amax` shares a tie evenly in explanations.
        outputs = (tower(sequence) for tower in self.towers)
        peaks = [_max(out)[0] if self.training else out.amax(1) for out in outputs]
        return self._join(peaks, sequence.sum(1), lengths)

    def pool_words(self, words: Tensor, tokens: Tensor, lengths: Tensor) -> Tensor:
        """Compute `forward` at a depth of 1, from (N, E) distinct words and their (B, L) tokens.

        Each word meets the filters once, however often it occurs. The peaks are found without
        gradients, and only they are then read with them.
        """
        words = F.pad(words, (0, 0, 1, 0))  # Row 0 is for padding.
        convolutions = [part for part in self.modules() if isinstance(part, Convolution)]
        peaks = [_peaks_of_words(convolution, words, tokens) for convolution in convolutions]
        return self._join(peaks, add_up(words[1:], tokens), lengths)

    def _join(self, peaks: list[Tensor], sums: Tensor, lengths: Tensor) -> Tensor:
        parts = [peak.relu() for peak in peaks]
        if self.sum_words:
            parts.append(sums / lengths[:, None].sqrt())
        pooled = torch.cat(parts, -1)
        return pooled if self.dense is None else self.dense(pooled).relu()


def _peaks_of_words(convolution: Convolution, words: Tensor, tokens: Tensor) -> Tensor:
    """Find each filter's highest output in each text, (B, F), through a table of the words."""
    window, weight = convolution.window, convolution.linear.weight
    # Row `window * n + i` is what word n adds to a window in which it has place i.
    table = F.linear(words, torch.cat(weight.chunk(window, 1))).view(-1, len(weight))
    windows = F.pad(tokens, (window - 1, window - 1)).unfold(1, window, 1)
    rows = windows * window
    rows += torch.arange(window, device=rows.device)
    outputs = F.embedding_bag(rows.flatten(0, 1), table.detach(), mode="sum")
    _, places = _max(outputs.unflatten(0, rows.shape[:2]))
    peak_rows = rows.mT.gather(2, places[:, None].expand(-1, window, -1))
    return table.gather(0, peak_rows.flatten(0, 1)).view(peak_rows.shape).sum(1)


def _max(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """Compute `outputs.max(1)` of (B, S, F) as a pooling, which is vectorised on a CPU."""
    images = outputs[:, :, None].permute(0, 3, 1, 2)
    values, places = F.max_pool2d(images, (outputs.shape[1], 1), return_indices=True)
    return values.flatten(1), places.flatten(1)


def _tower(window: int, input_width: int, n_filters: int, depth: int) -> nn.Sequential:
    tower = nn.Sequential(Convolution(window=window, input_width=input_width, n_filters=n_filters))
    for _ in range(depth - 1):
        tower.append(nn.ReLU())
        tower.append(Convolution(window=window, input_width=n_filters, n_filters=n_filters))
    return tower


class LSTM(nn.Module):
    """Encodes a text as an LSTM's last state, or its states' mean by softmax(w tanh(state)).

    Args:
        input_width: E.
        hidden_width: The number of cells in each direction.
        bidirectional: Whether a second LSTM reads the text backwards.
        attention: Whether to take the weighted mean.
    """

    def __init__(
        self, *, input_width: int, hidden_width: int, bidirectional: bool, attention: bool
    ) -> None:
        super().__init__()
        self.output_width = hidden_width * (2 if bidirectional else 1)
        # Two one-way LSTMs, since a two-way one would read the padding first.
        self.forwards = nn.LSTM(input_width, hidden_width, batch_first=True)
        self.backwards = (
            nn.LSTM(input_width, hidden_width, batch_first=True) if bidirectional else None
        )
        if not attention:
            for lstm in self.children():
                _start_remembering(lstm)
        self.attention = nn.Linear(self.output_width, 1, bias=False) if attention else None

    def train(self, mode: bool = True) -> Self:
        """Stay in training mode, where alone cuDNN has the backward pass that explanations need.

        With no dropout, the outputs are the same in both modes.
        """
        return super().train(True)

    # Under autocast, cuDNN would use float16, whose gradients need scaling.
    @torch.autocast("cuda", enabled=False)
    def forward(self, sequence: Tensor, lengths: Tensor) -> Tensor:
        sequence = sequence.float()
        positions = torch.arange(sequence.shape[1], device=sequence.device)
        from_end = lengths[:, None] - 1 - positions
        mirror = from_end.clamp(min=0)
        states = [self.forwards(sequence)[0]]
        if self.backwards is not None:
            states.append(self.backwards(_reorder(sequence, mirror))[0])
        if self.attention is None:
            return _reorder(torch.cat(states, -1), mirror[:, :1])[:, 0]
        in_text_order = [_reorder(state, mirror) for state in states[1:]]
        aligned = torch.cat([states[0], *in_text_order], -1)
        scores = self.attention(aligned.tanh()).masked_fill(from_end[..., None] < 0, -torch.inf)
        return (scores.softmax(1) * aligned).sum(1)


@torch.no_grad()
def _start_remembering(lstm: nn.Module) -> None:
    """Give each cell a memory span of its own, after Tallec and Ollivier (2018).

    With PyTorch's gates, a cell loses half of its state at each word, and the last state
    knows nothing of how a paragraph began.
    """
    input_gate, forget_gate, _, _ = lstm.get_parameter("bias_ih_l0").chunk(4)
    forget_gate.uniform_(0, math.log(_LONGEST_SPAN))
    input_gate.copy_(-forget_gate / 2)


def _reorder(sequence: Tensor, positions: Tensor) -> Tensor:
    return sequence.gather(1, positions[..., None].expand(-1, -1, sequence.shape[-1]))
