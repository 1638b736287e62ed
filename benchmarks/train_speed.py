"""The CPU time and peak memory of `spacy-tmn train` on one thread, start-up included.

    python benchmarks/train_speed.py --few complaints.csv --all issues.csv corpus/tagmynews

To time another release, run this script with the Python that has that release installed.
A table needs the columns `body` and `label`, and may have `title`.
"""

import argparse
import csv
import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

N_ROWS = 1000
N_LABELLED = 100
N_ADDED = 30


def read_table(path: Path) -> list[dict[str, str]]:
    """The rows, shuffled."""
    csv.field_size_limit(sys.maxsize)
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
        rows = [
            {"text": f"{row.get('title', '')}\n{row['body']}".strip(), "label": row["label"]}
            for row in csv.DictReader(file)
        ]
    random.Random(0).shuffle(rows)
    return rows


def write_rows(rows: list[dict[str, str]], n_labelled: int, path: Path) -> Path:
    kept = rows[:n_labelled] + [{"text": row["text"]} for row in rows[n_labelled:]]
    path.write_text("".join(json.dumps(row) + "\n" for row in kept), "utf-8")
    return path


def time_training(title: str | None, source: Path, folder: Path, *flags: str) -> None:
    """Train with the cache in `folder`, and print the cost if the run has a `title`."""
    command = [sys.executable, "-m", "spacy_tmn", "train", source.resolve(), "out", *flags]
    env = os.environ | {"OMP_NUM_THREADS": "1", "SPACY_TMN_CACHE": str(folder / "cache")}
    with (folder / "log.txt").open("w+") as log:
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read())
    if title:
        seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
        print(f"{title}: {seconds:.0f} CPU s, {megabytes:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--few", type=Path, help="A table to train on with few of its labels.")
    parser.add_argument("--all", type=Path, nargs="*", default=[], help="Tables or corpora.")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if args.few:
            rows = read_table(args.few)[:N_ROWS]
            first = write_rows(rows, N_LABELLED, folder / "first.jsonl")
            more = write_rows(rows, N_LABELLED + N_ADDED, folder / "more.jsonl")
            time_training(f"{N_LABELLED} labels, empty cache", first, folder)
            time_training(f"{N_ADDED} more labels, filled cache", more, folder)
            time_training("--folds 5, filled cache", more, folder, "--folds", "5")
        for path in args.all:
            source = path
            if path.is_file():
                rows = read_table(path)
                source = write_rows(rows, len(rows), folder / "all.jsonl")
            time_training(None, source, folder, "--steps", "1")  # Fills the cache.
            time_training(f"{path.name}, all labels, filled cache", source, folder)


if __name__ == "__main__":
    main()
