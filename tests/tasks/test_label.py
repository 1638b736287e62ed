"""`spacy-tmn label` in a process of its own, through its requests and in a real browser."""

import http.client
import json
import random
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
import spacy
from playwright.sync_api import expect

import spacy_tmn
from spacy_tmn.data.rows import read_rows
from spacy_tmn.data.sheet import read_sheet
from spacy_tmn.data.writers import write_table
from tests.conftest import run_module

MARKUP = "</script><img src=x> {{ 1 }}"
FOOTER = "Sent by the help desk of our shop. Please do not reply to this message."


class Server:
    def __init__(self, folder, *flags, sheet="sheet.csv"):
        command = [sys.executable, "-m", "spacy_tmn", "label", "in.csv", sheet, *flags]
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

    def give(self, text, label):
        answer = {"id": text, "labels": [label], "previous": None, "picked": "suggested"}
        return self.ask("answer", answers=[answer])

    def wait_for_fit(self):
        while not (status := self.ask("status"))["fitted"]:
            time.sleep(0.05)
        return status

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

    def start(*flags, **keywords):
        servers.append(Server(tmp_path, *flags, **keywords))
        return servers[-1]

    yield start
    for server in servers:
        server.process.kill()


@pytest.fixture
def start_named(start, tmp_path):
    (tmp_path / "names.txt").write_text("billing\ndelivery\nLuggage lost")
    return lambda: start("--label-names", "names.txt")


def saved(tmp_path):
    data = read_sheet(tmp_path / "sheet.csv", spacy_tmn.ReadOptions())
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


def expect_labelled(page, n):
    expect(page.locator("#progress")).to_contain_text(re.compile(f"^{n} of"))
    expect(page.locator("#saved")).to_have_text("Saved.")


def search(page, words):
    page.click("nav >> text=Search")
    page.fill("#query", words)
    page.keyboard.press("Enter")
    expect(page.locator("#found")).to_contain_text("Found")
    return page.locator("#results li:visible")


def label_results(page, n, label):
    for box in page.locator("#results li:visible input").all()[:n]:
        box.check()
    page.fill("#results input[list]", label)
    page.keyboard.press("Enter")


def rename(page, old, new):
    page.locator("aside details").evaluate("details => details.open = true")
    page.select_option("#old", old)
    page.fill("#new", new)
    page.keyboard.press("Enter")


def train(page, tmp_path):
    command = shlex.split(page.inner_text("#command"))[1:]
    run_module("spacy_tmn", *command, "--steps", 20, cwd=tmp_path)
    return spacy.load(tmp_path / "out/model-best").get_pipe("textcat_tmn")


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

    rename(page, "first", "second")
    page.click("#agree")
    expect(page.locator("#counts")).not_to_contain_text("first")
    tmn = train(page, tmp_path)
    assert set(tmn.labels) == {"second"} | {labels[0] for labels in given.values()}
    assert tmn.classifier.text_columns == ["title", "body"]


@pytest.mark.slow
def test_keys_search_and_review_on_a_phone(browser, start, tmp_path):
    (tmp_path / "names.txt").write_text("\n".join(["billing", "delivery", MARKUP]))
    server = start("--label-names", "names.txt")
    page = open_page(browser, server, viewport={"width": 390, "height": 800})
    first = shown_row(page)
    name = page.inner_text("#choices bdi >> nth=1")
    page.keyboard.press("2")
    expect(page.locator("#saved")).to_have_text("Saved.")
    assert saved(tmp_path) == {first: [name]}

    page.keyboard.press("ArrowLeft")
    expect(page.locator("#progress")).to_contain_text("0 of 400")
    assert (shown_row(page), saved(tmp_path)) == (first, {first: []})
    page.keyboard.press("ArrowRight")
    page.check("#several")
    second = shown_row(page)
    for keys in ("bill", "deliv"):
        page.keyboard.type(keys)
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Enter")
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
    expect(page.locator("#results li:visible")).to_have_count(0)
    expect_labelled(page, 1 + len(found))
    assert list(saved(tmp_path).values()).count(["=login"]) == len(found)

    page.click("nav >> text=Review")
    page.click("#review-list >> text=Change label >> nth=0")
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


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Only")
def test_two_servers_and_suggest_on_one_sheet_lose_no_answer(start, tmp_path):
    (tmp_path / "link.csv").symlink_to("sheet.csv")
    servers = start(), start(sheet="link.csv")

    def give_thirty(first):
        return [servers[first].give(text, f"label {text % 3}") for text in range(first, 60, 2)]

    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(give_thirty, first) for first in (0, 1)]
        suggested = spacy_tmn.suggest(
            tmp_path / "in.csv", tmp_path / "sheet.csv", n=20, teacher="none"
        )
    assert all(reply["conflicts"] == [] for job in jobs for reply in job.result())
    waiting = {row["row"]: [] for row in suggested}
    assert saved(tmp_path) == waiting | {text + 1: [f"label {text % 3}"] for text in range(60)}
    assert [server.ask("status")["n_labelled"] for server in servers] == [60, 60]


@pytest.mark.slow
def test_an_answer_waits_while_the_sheet_is_moved_away(browser, start_named, tmp_path):
    page = open_page(browser, start_named())
    first = answer(page, "billing")
    moved = (tmp_path / "sheet.csv").rename(tmp_path / "moved.csv")
    second = shown_row(page)
    page.keyboard.type("delivery\n")
    expect(page.locator("#problem")).to_contain_text("has been moved")
    assert not (tmp_path / "sheet.csv").exists()
    moved.rename(tmp_path / "sheet.csv")
    page.click("#retry")
    expect_labelled(page, 2)
    assert saved(tmp_path) == {first: ["billing"], second: ["delivery"]}


@pytest.mark.slow
@pytest.mark.parametrize("column", ["Category", "labels"])
def test_the_command_also_trains_on_the_labels_that_the_input_had(
    column, browser, start, sample_rows, tmp_path
):
    rows = [
        {"first": row["text"], "second": row["text"][::-1], column: row["label"] * (n < 45)}
        for n, row in enumerate(sample_rows[:300])
    ]
    write_table(rows, tmp_path / "in.csv", "csv")
    page = open_page(browser, start("--text-column", "first"))
    for label in ("billing", "N/A") * 4:
        answer(page, label)
    expect_labelled(page, 53)
    assert len(train(page, tmp_path).classifier.trained_on) == len(saved(tmp_path)) == 53


@pytest.mark.slow
def test_undo_says_what_it_took_back_and_can_be_redone(browser, start_named, tmp_path):
    page = open_page(browser, start_named())
    search(page, "my")
    label_results(page, 6, "mine")
    expect_labelled(page, 6)
    before = saved(tmp_path)
    page.click("nav >> text=Label")
    expect(page.locator("#record")).to_be_focused()
    page.keyboard.press("ArrowLeft")
    expect_labelled(page, 0)
    expect(page.locator("#last")).to_have_text("Took back “mine” from 6 rows.")
    page.click("#redo")
    expect_labelled(page, 6)
    assert saved(tmp_path) == before


@pytest.mark.slow
def test_a_merge_is_asked_about_and_leaves_one_spelling(browser, start_named, tmp_path):
    page = open_page(browser, start_named())
    for label in ("billing", "billing", "delivery"):
        answer(page, label)
    before = saved(tmp_path)
    rename(page, "billing", "DELIVERY")
    expect(page.locator("#question")).to_contain_text("“billing” (2 rows) into “delivery” (1 row)")
    page.click("#dialog >> text=Cancel")
    assert saved(tmp_path) == before
    rename(page, "billing", "DELIVERY")
    page.click("#agree")
    expect(page.locator("#counts")).not_to_contain_text("billing")
    assert "DELIVERY" not in (tmp_path / "sheet.csv").read_text()
    assert list(saved(tmp_path).values()) == [["delivery"]] * 3
    assert "names.txt" not in page.inner_text("#command")  # It would bring "billing" back.
    rename(page, "delivery", "Delivery")
    expect(page.locator("#counts")).to_contain_text("Delivery")
    assert list(saved(tmp_path).values()) == [["Delivery"]] * 3


@pytest.mark.slow
def test_a_record_gets_what_was_typed_or_clicked_and_no_other_does(browser, start_named, tmp_path):
    page, given = open_page(browser, start_named()), {}
    for label in ("Luggage", "2FA problem", "2FA problem", "404 error", "2"):
        given[row := answer(page, label)] = [label]
        expect(page.locator("#last")).to_contain_text(f"Gave “{label}” to row {row}:")
    given[answer(page, "luggage LOST")] = ["Luggage lost"]
    given[shown_row(page)] = [page.inner_text("#choices bdi >> nth=0")]
    page.dblclick("#choices button >> nth=0", delay=50)
    expect_labelled(page, 7)
    assert saved(tmp_path) == given

    page.check("#several")
    row = shown_row(page)
    page.keyboard.press("Enter")
    expect(page.locator("#question")).to_contain_text("No label is ticked")
    page.keyboard.press("Enter")
    expect(page.locator("#dialog")).to_be_hidden()
    assert (shown_row(page), saved(tmp_path)) == (row, given)
    page.click("#confirm")
    page.click("#agree")
    expect_labelled(page, 8)
    assert saved(tmp_path) == given | {row: []}


@pytest.mark.slow
def test_a_record_that_another_tab_answered_is_shown_with_both_answers(
    browser, start_named, tmp_path
):
    server = start_named()
    page, other = open_page(browser, server), open_page(browser, server)
    assert shown_row(other) == shown_row(page)
    title = page.inner_text("#record h3")
    row = answer(other, "billing")
    page.keyboard.type("delivery\n")
    for part in (f"Row {row} ", "“billing” elsewhere", "“delivery” here", title):
        expect(page.locator("#conflicts")).to_contain_text(part)
    assert saved(tmp_path) == {row: ["billing"]}
    page.click("text=Change it to “delivery”")
    expect(page.locator("#counts tr").first).to_have_text("delivery1")
    assert saved(tmp_path) == {row: ["delivery"]}

    for tab in (page, other):
        search(tab, "my")
    label_results(other, 1, "theirs")
    expect_labelled(other, 2)
    label_results(page, 4, "mine")
    expect(page.locator("#last")).to_contain_text("the other 3 rows was saved")
    assert sorted(saved(tmp_path).values()) == [["delivery"], *[["mine"]] * 3, ["theirs"]]
    page.click("text=Keep “theirs”")
    page.click("#undo")
    expect_labelled(page, 2)
    expect(page.locator("#conflicts > div")).to_have_count(0)


@pytest.mark.slow
def test_the_advice_counts_down_and_says_stop_once_more_rows_add_little(browser, start, tmp_path):
    rng, words = random.Random(0), [[f"{a}{b}ish" for b in "abcde"] for a in "xyz"]
    texts = [" ".join(rng.choices(words[n % 3], k=6)) for n in range(600)]
    write_table([{"text": text} for text in texts], tmp_path / "in.csv", "csv")
    server, wanted = start(), []
    for text in range(240):
        server.give(text, f"class_{text % 3}")
        if text % 20 == 19:
            wanted.append(server.wait_for_fit()["n_wanted"])
        if text == 59:
            advice = open_page(browser, server).locator("#advice")
            expect(advice).to_have_text("Go on for about 140 rows.")
    assert wanted == [*range(180, 0, -20), 0, 0, 0]
    expect(open_page(browser, server).locator("#advice")).to_contain_text("You can stop here")


@pytest.mark.slow
def test_review_agrees_with_audit_and_a_correction_returns_to_it(
    browser, start, rows, sample_rows, tmp_path
):
    labels = [row["label"] for row in sample_rows[:200]] + [""] * 200
    rows = [row | {"label": label} for row, label in zip(rows, labels, strict=True)]
    write_table(rows, tmp_path / "in.csv", "csv")
    server = start()
    assert server.wait_for_fit()["n_wanted"] == 200  # By words alone, 200 labels are too few.
    audited = spacy_tmn.audit(tmp_path / "sheet.csv", teacher="none")
    reviewed = server.ask("review")["records"]
    assert [(record["row"], *record["instead"]) for record in reviewed] == [
        (row["row"], row["suggested_label"]) for row in audited
    ]

    page = open_page(browser, server)
    page.click("nav >> text=Review")
    page.click("#review-list >> text=Change label >> nth=0")
    expect(page.locator("#current")).to_contain_text(f"has “{audited[0]['label']}”")
    expect(page.locator("#choices bdi").first).to_have_text(audited[0]["suggested_label"])
    page.keyboard.press("Escape")
    page.click("#review-list >> text=Change label >> nth=1")
    expect(page.locator("#record")).to_be_focused()
    assert answer(page, "other") == audited[1]["row"]
    expect(page.locator("#review-list li").nth(1).locator(".chip")).to_have_text("other")
    expect(page.locator("#review-view")).to_be_visible()
    assert saved(tmp_path)[audited[1]["row"]] == ["other"]

    page.fill("#filter", "password my")
    page.keyboard.press("Enter")
    texts = [row["text"].lower() for row in sample_rows[:200]]
    n_found = sum("password" in text and "my" in text for text in texts)
    expect(page.locator("#reviewed")).to_have_text(f"Found {n_found} rows with a label.")


@pytest.mark.slow
def test_long_texts_open_in_every_list_and_skipped_rows_come_again(
    browser, start_named, sample_rows, tmp_path
):
    texts = [" ".join(row["text"] for row in sample_rows[n:120:3]) + " End" for n in range(3)]
    write_table([{"text": text} for text in texts], tmp_path / "in.csv", "csv")
    page = open_page(browser, start_named())
    answer(page, "billing")
    search(page, f"end {texts[1].split()[1]}")
    for view in ("search", "groups", "review"):
        page.click(f"nav a[href='#{view}']")
        item = page.locator(f"#{view}-view li").first
        is_cut = "text => text.scrollHeight > text.clientHeight"
        assert item.locator(".excerpt").evaluate(is_cut)
        item.get_by_text("Show all").click()
        assert not item.locator(".excerpt").evaluate(is_cut)

    page.click("nav >> text=Label")
    expect(page.locator("#record")).to_be_focused()
    skipped = []
    for _ in range(4):
        skipped.append(shown_row(page))
        page.keyboard.press("ArrowRight")
    assert skipped[:2] == skipped[2:] and len(set(skipped)) == 2
    for _ in range(2):
        answer(page, "delivery")
    expect(page.locator("#record")).to_have_text("There is no row left to label.")
    expect(page.locator("#advice")).to_contain_text("All rows are labelled")
