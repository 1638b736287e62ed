"""Train on the CPU and on a GPU, compare accuracy and time, and load the GPU's model on the CPU.

    python benchmarks/gpu.py [FILE_OR_DATA_SET]

With no argument it uses the bundled sample, and downloads nothing.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import spacy_tmn
from spacy_tmn.data.rows import read_rows
from spacy_tmn.evaluation.predictions import classify_texts
from spacy_tmn.pipeline.component import load_model

SAMPLE = Path(__file__).parent.parent / "assets" / "sample.jsonl"


def main(source: str, gpu_id: int, embeddings: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        corpus = spacy_tmn.convert(source, Path(name) / "corpus")
        texts = [row.text for row in read_rows(corpus.test).rows]
        runs = [("CPU", -1, False), ("GPU", gpu_id, False), ("GPU, bfloat16", gpu_id, True)]
        for title, device, mixed in runs:
            start = time.perf_counter()
            model = spacy_tmn.train(
                corpus.folder,
                Path(name) / "out",
                embeddings=embeddings,
                gpu_id=device,
                overrides={"components.textcat_tmn.model.mixed_precision": mixed},
            )
            seconds = time.perf_counter() - start
            on_cpu = load_model(model, -1)
            accuracy = spacy_tmn.evaluate(on_cpu, corpus.test)["accuracy"]
            probs = classify_texts(load_model(model, device), texts).probs
            gap = np.abs(probs - classify_texts(on_cpu, texts).probs).max()
            print(
                f"{title}: trained in {seconds:.0f} s; loaded on the CPU, {accuracy:.1%} right, "
                f"with scores within {gap:.0e} of that device's",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default=str(SAMPLE))
    parser.add_argument("--gpu-id", type=int, default=0)
    parser.add_argument("--embeddings", default="none")
    main(**vars(parser.parse_args()))
