"""How much faster two threads that share a `Predictor` are than one. It needs two idle cores.

python benchmarks/threads.py out/model-best corpus/tagmynews/test.spacy
"""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import spacy_tmn
from spacy_tmn.data.rows import read_rows

BATCH_SIZE, N_COPIES, N_ROUNDS = 1000, 10, 7


def main(model: str, file: str) -> None:
    predictor, texts = spacy_tmn.load(model), [row.text for row in read_rows(file).rows]
    batches = [texts[start : start + BATCH_SIZE] for start in range(0, len(texts), BATCH_SIZE)]
    predictor.predict(texts)

    def time_threads(n_threads: int) -> float:
        start = time.perf_counter()
        with ThreadPoolExecutor(n_threads) as pool:
            list(pool.map(predictor.predict, batches * N_COPIES))
        return time.perf_counter() - start

    ratio = statistics.median(time_threads(1) / time_threads(2) for _ in range(N_ROUNDS))
    print(f"Two threads are {ratio:.2f} times as fast as one.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("file")
    main(**vars(parser.parse_args()))
