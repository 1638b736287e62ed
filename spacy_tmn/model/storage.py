"""A trained network and its lexicon as files: JSON and safetensors, so loading runs no code."""

from dataclasses import asdict

import safetensors.numpy
import safetensors.torch
import torch

from ..errors import TMNError
from ..nn.network import NetworkSpec, Sizes, TopicMemoryNetwork
from ..runtime.files import REMEDY, Files, read_file
from ..runtime.lexicon import LEXICON_FILE, Lexicon, load_lexicon, save_lexicon

LARGE_TENSOR = 100_000
"""A tensor with this many entries is saved in 16 bits, if that loses nothing."""


def save_model(network: TopicMemoryNetwork, lexicon: Lexicon) -> dict[str, bytes]:
    weights = {
        name: _narrow(value.cpu().contiguous()) for name, value in network.state_dict().items()
    }
    # A topic model has layers with no rows, which older safetensors cannot load.
    weights = {name: value for name, value in weights.items() if value.numel()}
    files = save_lexicon(lexicon, asdict(network.sizes))
    return files | {"weights.safetensors": safetensors.torch.save(weights)}


def load_model(files: Files, spec: NetworkSpec) -> tuple[TopicMemoryNetwork, Lexicon]:
    """Rebuild the network, on the CPU, from the config's `spec` and the saved sizes."""
    lexicon, saved_sizes = load_lexicon(files)
    weights = read_file(files, "weights.safetensors", safetensors.torch.load)
    sizes = read_file(files, LEXICON_FILE, lambda _: Sizes(**saved_sizes))

    # Loading must not use up the caller's random numbers.
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        network = TopicMemoryNetwork(spec, sizes)
    try:
        empty = {name: value for name, value in network.state_dict().items() if not value.numel()}
        network.load_state_dict(empty | weights)
    except RuntimeError as error:
        cause = " ".join(str(error).split("\n", 1)[-1].split())
        raise TMNError(
            f"weights.safetensors does not fit the model in the pipeline's config. {cause} "
            f"Undo any change to the config's model block. Otherwise: {REMEDY}"
        ) from error
    return network, lexicon


def _narrow(tensor: torch.Tensor) -> torch.Tensor:
    is_exact = tensor.numel() >= LARGE_TENSOR and torch.equal(tensor.half().float(), tensor)
    return tensor.half() if is_exact else tensor
