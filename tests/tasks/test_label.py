"""`spacy-tmn label` in a process of its own, through its requests and in a real browser."""

import http.client
import json
import re
import shlex
import subprocess
import sys
import time
from urllib.parse import urlsplit

import pytest
import spacy
from playwright.sync_api import expect

from spacy_tmn import ReadOptions, TMNError
from spacy_tmn.data.corpus.rows import read_rows
from spacy_tmn.data.writers import write_table
from spacy_tmn.tasks.label.answers import Answer, AnswerSheet
from tests.conftest import run_module

MARKUP = "</script><img src=x> {{ 1 }}"
FOOTER = "Sent by the help desk of our shop. Please do not reply to this message."


class Server:
    def __init__(self, folder, *flags):
        command = [sys.executable, "-m", "spacy_tmn", "label", "in.csv", "sheet.csv", *flags]
        self.process = subprocess.Popen(
            [*command, "--no-browser", "--teacher", "none"],
            cwd=folder,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.address = next(
            m[0] for line in self.process.stdout if (m := re.search(r"http\S+", line))
        )
        while not self.ask("status")["ready"]:
            time.sleep(0.1)

    def send(self, path, body="{}", headers=None):
        connection = http.client.HTTPConnection(urlsplit(self.address).netloc)
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read()

    def ask(self, action, **keywords):
        return json.loads(
            self.send(f"/api/{action}?{urlsplit(self.address).query}", json.dumps(keywords))[1]
        )

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def rows(sample_rows, tmp_path):
    rows = [
        {"title": row["text"], "body": f"{MARKUP if n % 2 else '=1'}\n\n{FOOTER}", "shop": "North"}
        for n, row in enumerate(sample_rows[:400])
    ]
    write_table(rows, tmp_path / "in.csv", "csv")
    return rows


@pytest.fixture
def start(rows, tmp_path):
    servers = []
    yield lambda *flags: servers.append(Server(tmp_path, *flags)) or servers[-1]
    for server in servers:
        server.process.kill()


def saved(tmp_path):
    data = read_rows(tmp_path / "sheet.csv", require_labels=False)
    return {
        int(record.fields["row"]): row.labels
        for row, record in zip(data.rows, data.records, strict=True)
    }


def open_page(browser, server, **settings):
    page = browser.new_page(**settings)
    page.on("pageerror", lambda error: pytest.fail(str(error)))
    page.on(
        "request",
        lambda request: (
            request.url.startswith(server.address.partition("?")[0]) or pytest.fail(request.url)
        ),
    )
    page.goto(server.address)
    return page


def shown_row(page):
    return int(page.inner_text("#record .chip >> nth=0").split()[1])


def answer(page, label):
    row = shown_row(page)
    page.keyboard.type(label)
    page.keyboard.press("Enter")
    expect(page.locator("#saved")).to_have_text("Saved.")
    return row


@pytest.mark.slow
def test_from_no_labels_to_a_trained_model_with_a_kill_on_the_way(
    browser, start, sample_rows, tmp_path
):
    def true_label(page):
        return sample_rows[shown_row(page) - 1]["label"]

    page = open_page(browser, server := start())
    for number, name in enumerate(["first", "second"]):
        page.locator("#group-list input[list]").nth(number).fill(name)
        page.keyboard.press("Enter")
        expect(page.locator("#counts tr")).to_have_count(number + 1)
    page.click("nav >> text=Label")
    assert page.locator("img").count() == 0 and FOOTER not in page.inner_text("#record")
    given = {answer(page, label): [label] for _ in range(20) for label in [true_label(page)]}
    server.kill()
    assert given.items() <= saved(tmp_path).items()
    page.keyboard.press("1")
    expect(page.locator("#problem")).to_contain_text("Not saved")
    page.close()

    page = open_page(browser, start())
    given |= {answer(page, label): [label] for _ in range(50) for label in [true_label(page)]}
    assert given.items() <= saved(tmp_path).items() and len(given) == 70
    expect(page.locator("#accuracy")).to_contain_text("95% interval")
    picked = [record.fields["picked"] for record in read_rows(tmp_path / "sheet.csv").records]
    assert 15 <= picked.count("random") <= 20

    page.click("text=Rename or merge labels")
    page.select_option("#old", "first")
    page.fill("#new", "second")
    page.keyboard.press("Enter")
    expect(page.locator("#counts")).not_to_contain_text("first")
    run_module(
        "spacy_tmn", *shlex.split(page.inner_text("#command"))[1:], "--steps", 20, cwd=tmp_path
    )
    tmn = spacy.load(tmp_path / "out/model-best").get_pipe("textcat_tmn")
    assert set(tmn.labels) == {"second"} | {labels[0] for labels in given.values()}
    assert tmn.state.text_columns == ["title", "body"]


@pytest.mark.slow
def test_keys_search_review_and_two_tabs_on_a_phone(browser, start, tmp_path):
    (tmp_path / "names.txt").write_text("\n".join(["billing", "delivery", MARKUP]))
    server = start("--label-names", "names.txt")
    page = open_page(browser, server, viewport={"width": 390, "height": 800})
    other, first = open_page(browser, server), shown_row(page)
    name = page.inner_text("#choices bdi >> nth=1")
    assert shown_row(other) == first
    page.keyboard.press("2")
    expect(page.locator("#saved")).to_have_text("Saved.")
    other.keyboard.press("1")
    expect(other.locator("#problem")).to_contain_text("that was kept")
    assert saved(tmp_path) == {first: [name]}

    page.keyboard.press("ArrowLeft")
    expect(page.locator("#progress")).to_contain_text("0 of 400")
    assert (shown_row(page), saved(tmp_path)) == (first, {first: []})
    page.keyboard.press("ArrowRight")
    page.check("#several")
    second = shown_row(page)
    for keys in ("bill", "deliv", ""):
        page.keyboard.type(keys)
        page.keyboard.press("Enter")
    expect(page.locator("#progress")).to_contain_text("1 of 400")
    assert saved(tmp_path)[second] == ["billing", "delivery"]

    page.click("nav >> text=Search")
    page.fill("#query", "PASSWORD")
    page.keyboard.press("Enter")
    page.click("#results >> text=Tick all")
    found = page.locator("#results li").all_inner_texts()
    assert found and all("password" in text.lower() for text in found)
    page.fill("#results input[list]", "=login")
    page.keyboard.press("Enter")
    expect(page.locator("#results li")).to_have_count(0)
    assert list(saved(tmp_path).values()).count(["=login"]) == len(found)

    page.click("nav >> text=Review")
    page.click("#review-list button >> nth=0")
    page.uncheck("#several")
    page.focus("#record")
    corrected = answer(page, "other")
    expect(page.locator("#counts")).to_contain_text("other")
    assert saved(tmp_path)[corrected] == ["other"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    unnamed = "input:not([aria-label], label input), select:not([aria-label]), img"
    assert page.locator(unnamed).count() == 0


@pytest.mark.slow
def test_only_the_printed_address_is_served(start):
    server = start()
    query = urlsplit(server.address).query
    assert server.send(f"/?{query}", None)[0] == 200
    for path, body, headers in [
        ("/", None, {}),
        ("/api/next?token=wrong%C3%A9", "{}", {}),
        (f"/?{query}", None, {"Host": "shop.example"}),
        (f"/api/next?{query}", "{}", {"Origin": "http://shop.example"}),
        (f"/api/next?{query}", "{}", {"Origin": "null"}),
    ]:
        assert server.send(path, body, headers)[0] == 403
    assert server.send(f"/api/prepare?{query}")[0] == 404
    assert server.send(f"/api/answer?{query}", '{"answers": [{"id": 1}]}')[0] == 400
    like = server.ask("search", query="forgot my password", by_meaning=True)["records"]
    assert "password" in like[0]["title"]
    assert server.ask("search", like=like[1]["id"])["records"][0]["id"] == like[1]["id"]


def open_sheet(path):
    return AnswerSheet(
        path, read_rows(path.with_name("in.csv"), require_labels=False), ReadOptions(), []
    )


def give(sheet, text, labels, previous=None):
    sheet.save([Answer(text, labels, previous, "suggested", "")])


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl", "parquet"])
def test_any_answer_is_read_back_as_it_was_given(suffix, rows, tmp_path):
    sheet = open_sheet(path := tmp_path / f"sheet.{suffix}")
    given = dict(enumerate([["a"], ["a", "b|c"], [], ["=1+1"], ['["x"]'], ["007"], ["{'a': 3}"]]))
    for text, labels in given.items():
        give(sheet, text, labels)
    give(sheet, 0, None, ["a"])
    sheet.rename("a", "z")
    found = {text: entry.labels for text, entry in open_sheet(path).entries.items()}
    assert found == given | {0: None, 1: ["z", "b|c"]}


def test_a_sheet_that_is_changed_locked_or_full_is_not_overwritten(rows, tmp_path, monkeypatch):
    sheet = open_sheet(path := tmp_path / "sheet.csv")
    give(sheet, 0, ["a"])
    give(open_sheet(path), 1, ["b"])
    with pytest.raises(TMNError, match="changed by another program"):
        give(sheet, 2, ["c"])
    (lock := tmp_path / ".~lock.sheet.csv#").touch()
    with pytest.raises(TMNError, match="locked by another program"):
        give(sheet, 2, ["c"])
    lock.unlink()

    def fail(file):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(TMNError, match="No space"):
        patch.setattr("os.fsync", fail)
        give(sheet, 2, ["c"])
    assert saved(tmp_path) == {1: ["a"], 2: ["b"]}
    give(sheet, 2, ["c"])
    assert saved(tmp_path) == {1: ["a"], 2: ["b"], 3: ["c"]}
