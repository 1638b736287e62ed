"""A trained network and its lexicon as files: JSON and safetensors, so loading runs no code."""

import json
from dataclasses import asdict
from typing import Any

import safetensors.numpy
import safetensors.torch
import torch

from ..errors import TMNError
from ..nn.network import NetworkSpec, Sizes, TopicMemoryNetwork
from ..runtime.files import REMEDY, Files, read_file
from ..vocab.lexicon import Lexicon
from ..vocab.normalize import Normalizer
from ..vocab.vectors import VECTOR_KINDS

_FORMAT_1_NORMALIZER = {"unicode": False}


def save_model(network: TopicMemoryNetwork, lexicon: Lexicon) -> dict[str, bytes]:
    description = {
        "sizes": asdict(network.sizes),
        "vectors": lexicon.vectors.kind,
        "vectors_source": lexicon.vectors.source,
        "normalizer": asdict(lexicon.normalizer),
        "words": lexicon.words,
        "characters": lexicon.characters,
        "topic_words": lexicon.topic_words,
        "common_words": lexicon.common_words,
    }
    weights = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    vectors: dict[str, Any] = {"table": lexicon.vectors.table, "centre": lexicon.centre}
    return {
        "lexicon.json": json.dumps(description).encode(),
        "weights.safetensors": safetensors.torch.save(weights),
        "vectors.safetensors": safetensors.numpy.save(vectors),
        "vector_index.json": lexicon.vectors.index.encode(),
    }


def load_model(files: Files, spec: NetworkSpec) -> tuple[TopicMemoryNetwork, Lexicon]:
    """Rebuild the network, on the CPU, from the config's `spec` and the saved sizes."""
    description = read_file(files, "lexicon.json", json.loads)
    weights = read_file(files, "weights.safetensors", safetensors.torch.load)
    vectors = read_file(files, "vectors.safetensors", safetensors.numpy.load)
    index = read_file(files, "vector_index.json", _valid_json)
    try:
        lexicon = Lexicon(
            words=description["words"],
            characters=description["characters"],
            topic_words=description["topic_words"],
            vectors=VECTOR_KINDS[description["vectors"]](
                vectors["table"], index, description.get("vectors_source")
            ),
            normalizer=Normalizer(**description.get("normalizer", _FORMAT_1_NORMALIZER)),
            common_words=description.get("common_words", ()),
            centre=vectors["centre"],
        )
        sizes = Sizes(**description["sizes"])
    except (KeyError, TypeError) as error:
        raise TMNError(f"The saved lexicon or its vectors lack {error}. {REMEDY}") from error
    if (len(lexicon.words), len(lexicon.topic_words)) != (sizes.n_words, sizes.n_topic_words):
        raise TMNError(f"The word lists in lexicon.json do not have their saved sizes. {REMEDY}")
    # Loading must not use up the caller's random numbers.
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        network = TopicMemoryNetwork(spec, sizes)
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        cause = " ".join(str(error).split("\n", 1)[-1].split())
        raise TMNError(
            f"weights.safetensors does not fit the model in the pipeline's config. {cause} "
            f"Undo any change to the config's model block. Otherwise: {REMEDY}"
        ) from error
    return network, lexicon


def _valid_json(data: bytes) -> str:
    text = data.decode()
    json.loads(text)
    return text
