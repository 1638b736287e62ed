"""Time and memory of `spacy-tmn predict` on generated texts full of fresh words (Linux only).

    python benchmarks/predict_scale.py out/model-best 100000 1000000 --n-process 1

Memory is the proportional set size of the command and its workers, so shared pages count once.
Memory and speed are also given for each fifth of the rows, to show that both stay level.
"""

import argparse
import json
import os
import random
import string
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

COMMON = "the a of to in for on with new says wins game market health film police court".split()  # noqa: SIM905
N_PARTS = 5


def write_texts(path: Path, n_texts: int) -> None:
    """Ten words a text, of which five are random letters that no other text has."""
    rng = random.Random(0)
    with path.open("w") as file:
        for index in range(n_texts):
            words = rng.choices(COMMON, k=5)
            words += ("".join(rng.choices(string.ascii_lowercase, k=8)) for _ in range(5))
            rng.shuffle(words)
            file.write(json.dumps({"id": index, "text": " ".join(words)}) + "\n")


def megabytes(pid: int) -> float:
    total = 0.0
    with suppress(OSError, IndexError):  # The process may just have ended.
        total += (
            int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1e3
        )
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        total += sum(megabytes(int(child)) for child in children)
    return total


def measure(model: str, source: Path, n_texts: int, n_process: int) -> None:
    command = [sys.executable, "-m", "spacy_tmn", "predict", model, str(source)]
    before, start = os.times(), time.perf_counter()
    peaks, marks, n_rows = [0.0] * N_PARTS, [], 0
    with subprocess.Popen([*command, f"--n-process={n_process}"], stdout=subprocess.PIPE) as run:
        for n_rows, _ in enumerate(run.stdout or (), 1):
            if n_rows == 1 or n_rows % (n_texts // N_PARTS) == 0:
                marks.append(time.perf_counter())
            if n_rows % (n_texts // 100) == 1:
                part = n_rows * N_PARTS // n_texts
                peaks[part] = max(peaks[part], megabytes(run.pid))
    wall, after = time.perf_counter() - start, os.times()
    if run.returncode or n_rows != n_texts:
        sys.exit(f"predict ended with status {run.returncode} after {n_rows:,} rows.")
    cpu = sum(after[2:4]) - sum(before[2:4])
    rates = [n_texts / N_PARTS / (marks[part + 1] - marks[part]) for part in range(N_PARTS)]
    print(f"{n_texts:,} texts: {wall:.1f} s wall, {cpu:.1f} s CPU", end="; ")
    print(f"first row after {marks[0] - start:.1f} s")
    print("  peak MB by fifth:", *(f"{peak:7.0f}" for peak in peaks))
    print("  rows/s by fifth: ", *(f"{rate:7.0f}" for rate in rates), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("n_texts", type=int, nargs="+", help="multiples of 1,000")
    parser.add_argument("--n-process", type=int, default=1)
    args = parser.parse_args()
    for n_texts in args.n_texts:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder) / "texts.jsonl"
            write_texts(source, n_texts)
            measure(args.model, source, n_texts, args.n_process)


if __name__ == "__main__":
    main()
