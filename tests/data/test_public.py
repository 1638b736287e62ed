import hashlib
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from spacy_tmn.data import public
from spacy_tmn.data.public import PUBLIC_SETS, RemoteFile, fetch, remote_files
from spacy_tmn.data.rows import read_rows
from spacy_tmn.data.splits import paper_split
from spacy_tmn.errors import TMNError
from spacy_tmn.tasks.convert import convert

FILE = "tagmynews/tagmynews.tsv"
CONTENT = "".join(f"title {n}\tNone\t{'ab'[n % 2]}\n" for n in range(25)).encode()


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file that a loopback server gives out as TagMyNews."""
    path = tmp_path / "served" / FILE
    path.parent.mkdir(parents=True)
    path.write_bytes(CONTENT)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}/{FILE}"
        remote = RemoteFile(FILE, hashlib.sha256(CONTENT).hexdigest(), url)
        monkeypatch.setattr(public, "remote_files", lambda name: [remote])
        monkeypatch.delenv("SPACY_TMN_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield path
        server.shutdown()


def test_a_file_is_downloaded_once_and_again_if_damaged(served, tmp_path):
    log = []
    for damage in (False, False, True):
        if damage:
            (tmp_path / FILE).write_bytes(b"cut")
        fetch("tagmynews", data_dir=tmp_path, log=log.append)
        assert (tmp_path / FILE).read_bytes() == CONTENT
    assert len(log) == 2


def test_a_failed_download_leaves_nothing(served, tmp_path):
    served.write_bytes(b"other content")
    with pytest.raises(TMNError, match="SHA-256"):
        fetch("tagmynews", data_dir=tmp_path)
    served.unlink()
    with pytest.raises(TMNError, match=r"404.*SPACY_TMN_DATA"):
        fetch("tagmynews", data_dir=tmp_path)
    assert not list((tmp_path / "tagmynews").iterdir())


def test_a_local_copy_is_checked_and_never_replaced(served, tmp_path, monkeypatch):
    monkeypatch.setenv("SPACY_TMN_DATA", str(tmp_path / "served"))
    assert fetch("tagmynews", data_dir=tmp_path / "unused") == served.parent
    served.write_bytes(b"edited")
    with pytest.raises(TMNError, match="SHA-256"):
        fetch("tagmynews")
    assert served.read_bytes() == b"edited"


def test_a_public_set_keeps_its_split(served, tmp_path):
    corpus = convert("tagmynews", tmp_path / "out", data_dir=tmp_path, seed=5, test_size=0)
    for path, rows in zip((corpus.train, corpus.dev, corpus.test), paper_split(25), strict=True):
        assert [row.text for row in read_rows(path).rows] == [f"title {n}" for n in rows]


def test_an_unknown_name_lists_the_known(tmp_path):
    for call in (fetch, partial(convert, output_dir=tmp_path)):
        with pytest.raises(TMNError, match="sample, tagmynews"):
            call("tagmynew")


STORY = {"title": "OIL", "body": "Prices\n  rose.", "topics": ["ship", "crude"]}


@pytest.mark.parametrize(
    ("name", "files", "expected"),
    [
        ("snippets", {"snippets.txt": "web hosting computers\n"}, ("web hosting", ["computers"])),
        ("thucnews", {"class.txt": "finance\ngame", "dev.txt": "游戏\t1\n"}, ("游戏", ["game"])),
        ("banking77", {"test.csv": 'text,category\r\n"a, b",card\r\n'}, ("a, b", ["card"])),
        ("hashtags", {"test_text.txt": "hi #LA #tbt\n#a #b\nno\n"}, ("hi #tbt", ["losangeles"])),
        (
            "reuters",
            {"reut2-021.json": json.dumps([STORY, {"topics": ["ship"]}, {"body": "x"}])},
            ("OIL. Prices rose.", ["crude", "ship"]),
        ),
    ],
)
def test_each_set_is_read_from_its_listed_files(name, files, expected, tmp_path):
    (tmp_path / name).mkdir()
    for remote in remote_files(name):
        path = tmp_path / remote.file
        path.write_text(files.get(path.name, "[]" if name == "reuters" else ""), "utf-8")
    assert list(PUBLIC_SETS[name].read(tmp_path / name)) == [expected]
