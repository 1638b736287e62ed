"""The report as a reader meets it, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

import spacy_tmn
from tests.conftest import write_jsonl

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = "</template></script><img src=x>\"'{{ 1 }}"

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="There is no chromium on PATH.")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def open_report(browser, tmp_path):
    """Write a report and open it. It must raise no error and ask for no other file."""
    page, errors, requests = browser.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    output = tmp_path / "report.html"

    def open_report(nlp, rows, **settings):
        file = write_jsonl(tmp_path / "test.jsonl", rows)
        page.goto(spacy_tmn.write_report(nlp, file, output, **settings).as_uri())
        return page

    yield open_report
    page.close()
    assert (errors, requests) == ([], [output.as_uri()])


def test_a_reader_can_explore(open_report, nlp, sample_rows):
    rows = sample_rows[1100:]
    page = open_report(nlp, rows)
    counts = page.locator("#confusions button").all_inner_texts()
    assert sum(map(int, counts)) == len(rows)

    page.click('button[data-cell="1-1"]')
    billing = {row["text"] for row in rows if row["label"] == "billing"}
    expected = {text for text in billing if max(cats := nlp(text).cats, key=cats.get) == "billing"}
    assert set(page.locator("#cell bdi").all_text_contents()) == expected

    n_topics = page.locator("#topics article").count()
    page.fill("#search", "PASSWORD")
    found = page.locator("#topics article:visible").all_inner_texts()
    assert 0 < len(found) < n_topics == page.locator("#map tbody tr").count()
    assert all("password" in topic.lower() for topic in found)

    page.select_option("#example", index=2)
    label = page.input_value("#example").split(":")[0]
    assert page.inner_text(".example:visible b") == label

    page.click("#errors summary >> nth=0")
    assert page.locator("#errors table:visible .tmn-match").count() > 0


def test_a_wrong_label_comes_first_and_markup_stays_text(open_report, nlp, sample_rows):
    text = f"charged twice invoice payment {MARKUP} 退款"
    spacy_tmn.name_topics(nlp, {0: MARKUP})
    rows = [*sample_rows[:20], {"text": text, "label": MARKUP}]
    with pytest.warns(spacy_tmn.TMNWarning, match="count as missed"):
        page = open_report(nlp, rows, title=MARKUP, texts=[MARKUP])
    assert page.locator("img").count() == 0
    assert page.title() == page.inner_text(".example:visible .tmn-text") == MARKUP
    assert page.inner_text("#errors .tmn-text >> nth=0") == text
    page.click("#confusions tbody tr:first-child button")
    assert page.inner_text("#cell bdi") == text
    assert page.inner_text("#cell h3") == f"{MARKUP} taken for billing"


def test_several_labels_a_text_on_a_phone(open_report, multi_label_nlp, multi_label_rows):
    page = open_report(multi_label_nlp, multi_label_rows[1100:])
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.inner_text(".tiles dt >> nth=0") == "Micro F1"
    assert page.inner_text("#confusions tbody th >> nth=-1") == "(none)"
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
