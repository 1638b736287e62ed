"""CPU time of one epoch under spaCy's loop, and peak memory, on copies of a corpus's train.

python benchmarks/train_scale.py corpus/tagmynews 10
"""

import argparse
import resource
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import spacy
from spacy.training.initialize import init_nlp
from spacy.training.loop import train

from spacy_tmn import TrainOptions
from spacy_tmn.data.corpus import Corpus
from spacy_tmn.pipeline.config import make_config


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Corpus.open)
    parser.add_argument("copies", type=int)
    args = parser.parse_args()
    times: list[float] = []
    spacy.registry.callbacks.register(
        "clock", func=lambda: lambda nlp, info: times.append(time.process_time())
    )
    with tempfile.TemporaryDirectory() as folder:
        corpus = replace(args.corpus, folder=Path(folder))
        corpus.train.mkdir()
        for copy in range(args.copies):
            shutil.copy(args.corpus.train, corpus.train / f"{copy}.spacy")
        shutil.copy(args.corpus.dev, corpus.dev)
        overrides = {"training.max_epochs": 1, "training.before_update": {"@callbacks": "clock"}}
        overrides |= {"paths.train": str(corpus.train), "paths.dev": str(corpus.dev)}
        train(init_nlp(make_config(corpus, TrainOptions(steps=100_000, overrides=overrides))))
    # Step 0 includes an evaluation, so its time is taken to be that of the others.
    epoch = (times[-1] - times[1]) / (len(times) - 2) * len(times)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{args.copies}x: {len(times)} steps, {epoch:.1f} CPU s an epoch, peak {peak:.2f} GB")


if __name__ == "__main__":
    main()
