"""Write Reuters-21578's headlines with their dates, as a file for `spacy-tmn trends`.

python benchmarks/reuters_headlines.py headlines.csv
"""

import argparse
import csv
import html
from pathlib import Path

from spacy_tmn.data.public import fetch, read_reuters_stories

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    with parser.parse_args().output.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["date", "text"])
        for story in read_reuters_stories(fetch("reuters")):
            if story.get("title"):
                # Several hundred dates have stray codes after the time.
                writer.writerow([story["date"].split()[0], html.unescape(story["title"])])
