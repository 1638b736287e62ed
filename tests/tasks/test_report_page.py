"""The report as a reader meets it, in headless Chromium."""

import csv
import datetime
import re
from collections import Counter

import pytest

import spacy_tmn

MARKUP = "</template></script><img src=x>\"'{{ 1 }}"

pytestmark = pytest.mark.slow


@pytest.fixture
def open_report(browser, tmp_path):
    """Write a report and open it. It must raise no error and ask for no other file."""
    page, errors, requests = browser.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    output = tmp_path / "report.html"

    def open_report(nlp, rows, **settings):
        page.goto(spacy_tmn.write_report(nlp, rows, output, **settings).as_uri())
        return page

    yield open_report
    page.close()
    assert (errors, set(requests)) == ([], {output.as_uri()})


@pytest.mark.slow
def test_a_reader_can_explore(open_report, nlp, sample_rows):
    rows = sample_rows[1100:]
    page, metrics = open_report(nlp, rows), spacy_tmn.evaluate(nlp, rows)
    assert f"{metrics['accuracy']:.1%} of {len(rows)} texts" in page.inner_text(".lead")
    assert not re.search(
        r"F1|θ|NPMI|hop|--\w", page.inner_text("#scores") + page.inner_text("#why .note")
    )
    assert re.search(r"90%\s+\d+%.*\s0\.\d\d", page.inner_text("#cut-offs"))

    pairs = Counter()
    for cell in metrics["confusions"]:
        pairs[frozenset([cell["true"], cell["predicted"]])] += cell["count"]
    page.click(".confusion summary >> nth=0")
    named = frozenset(page.locator(".confusion[open] summary b").all_inner_texts())
    shown = page.locator(".confusion[open] li").all_inner_texts()
    assert len(shown) == pairs[named] == max(pairs.values())
    for item in shown:
        row = rows[int(item.split()[1]) - 1]
        assert row["text"] in item and row["label"] in named

    with page.expect_download() as download:
        page.click("#download")
    errors = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert len(errors) == round((1 - metrics["accuracy"]) * len(rows))
    assert all(rows[int(error["row"]) - 1]["text"] == error["text"] for error in errors)
    assert all((e["check_label"] == "True") == (float(e["probability"]) >= 0.8) for e in errors)
    assert page.title() == "Report on the given file"
    assert page.locator("#errors h3").all_inner_texts()[-1] == "The model is unsure"
    weakest = min(metrics["per_label"], key=lambda label: metrics["per_label"][label]["recall"])
    assert f"{weakest}, missed" in page.inner_text("#example")


def test_each_label_opens_to_its_errors(open_report, nlp, sample_rows):
    rows = sample_rows[1100:]
    page, found = open_report(nlp, rows), spacy_tmn.load(nlp).predict(rows)
    given = [[found.labels[column]] for column in found.probabilities.argmax(1)]
    assert page.locator("#labels summary:visible").count() == 8
    assert page.locator("#labels .scroll").count() == 0
    weakest = page.inner_text("#labels summary bdi >> nth=0")
    page.click("#labels summary >> nth=0")
    pairs = zip(rows, given, strict=True)
    wrong = {
        row["text"] for row, labels in pairs if (row["label"] == weakest) != (weakest in labels)
    }
    shown = page.locator("#labels li > bdi:visible").all_inner_texts()
    assert set(shown) <= wrong and len(shown) >= min(len(wrong), 10)


def test_search_finds_words_and_their_plurals_but_no_insides(open_report, nlp, sample_rows):
    spacy_tmn.name_topics(nlp, {0: "zcard", 1: "tozpinning"})
    page = open_report(nlp, sample_rows[1100:])
    for query, n_found in [("ZCARDS", 1), ("zca", 1), ("zpin", 0)]:
        page.fill("#search", query)
        assert page.locator("#topics article:visible").count() == n_found


@pytest.mark.slow
def test_the_keyboard_and_back(open_report, nlp, sample_rows):
    page = open_report(nlp, sample_rows[1100:])
    for _ in range(24):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.closest('.confusion') !== null"):
            break
    page.keyboard.press("Enter")
    assert page.locator(".confusion[open]").count() == 1

    page.select_option("#example", index=2)
    page.goto("about:blank")
    page.go_back()
    page.wait_for_function("() => !document.querySelectorAll('.example')[2].hidden")
    assert page.input_value("#example").split(":")[0] == page.inner_text(".example:visible b")


def test_a_wrong_label_comes_first_and_markup_stays_text(open_report, nlp, sample_rows):
    text = f"charged twice invoice payment {MARKUP} 退款"
    spacy_tmn.name_topics(nlp, {0: MARKUP})
    rows = [*sample_rows[:20], {"text": text, "label": MARKUP}]
    with pytest.warns(spacy_tmn.TMNWarning, match="count as missed"):
        page = open_report(nlp, rows, title=MARKUP, texts=[MARKUP])
    assert page.locator("img").count() == 0
    assert "trained on" in page.inner_text("#scores .warning")
    assert page.title() == page.inner_text(".example:visible .tmn-text") == MARKUP
    assert page.inner_text("#errors .tmn-text >> nth=0") == text
    assert f"{MARKUP} taken for billing" in page.inner_text("#confusions")


def test_several_labels_a_text_on_a_phone(open_report, multi_label_nlp, multi_label_rows):
    page = open_report(multi_label_nlp, multi_label_rows[1100:])
    page.set_viewport_size({"width": 390, "height": 800})
    assert "missed" in page.inner_text("#confusions")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("#labels summary > span >> nth=0").bounding_box()["width"] > 130


def test_a_file_without_labels(open_report, nlp, sample_rows):
    texts = [row["text"] for row in sample_rows[1100:]] + [""] + ["zzxq"] * 3
    page = open_report(nlp, texts)
    counts = page.locator("#routing td:last-child").all_inner_texts()
    n_routed = int(spacy_tmn.load(nlp).predict(texts).decisions.sum())
    assert 215 < sum(map(int, counts)) == n_routed <= 220
    assert f"abstains on {223 - n_routed}" in page.inner_text(".lead")
    assert page.locator("#novel article").count() > 0 == page.locator("#scores").count()


def test_trends_on_a_phone(browser, nlp, sample_rows, tmp_path):
    rows = [
        {"text": row["text"], "date": f"2024-{1 + n % 12:02}"} for n, row in enumerate(sample_rows)
    ]
    rows += [{"text": f"zork blick {MARKUP}", "date": "2024-12"}] * 60
    spacy_tmn.trends(nlp, rows, tmp_path / "trends.html", date_column="date")
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.goto((tmp_path / "trends.html").as_uri())
    assert MARKUP in page.inner_text("#emerging")
    assert page.locator("img").count() == 0
    assert page.locator("#labels .chart >> nth=0").locator("circle").count() == 12
    latest = page.locator("#labels .latest >> nth=0").bounding_box()
    assert latest["x"] + latest["width"] <= 390
    page.fill("#search", "billing")
    assert page.locator("#labels .chart:visible").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.close()


def test_charts_show_values_gaps_and_partial_weeks(browser, nlp, sample_rows, tmp_path):
    days = [datetime.date(2026, 1, 5) + datetime.timedelta(n) for n in range(44) if n // 7 != 2]
    billing = [row for row in sample_rows if row["label"] == "billing"]
    rows = [row | {"day": str(days[n % len(days)])} for n, row in enumerate(sample_rows)]
    rows += [row | {"day": str(days[-1 - n % 9])} for n, row in enumerate(billing)]
    found = spacy_tmn.trends(nlp, rows, tmp_path / "trends.html", date_column="day")
    page = browser.new_page()
    page.goto((tmp_path / "trends.html").as_uri())

    card = page.locator("#changes article >> nth=0")
    values = card.locator(".value").all_text_contents()
    shares = [f"{period['estimates']['billing']:.0%}" for period in found["periods"]]
    assert values == [*shares[:2], "×", *shares[2:]] and found["empty_periods"] == ["2026-01-19"]
    assert card.locator(".partial").count() == 1 and "(a part)" in card.text_content()
    # The headline's shares are those of the counts below it.
    counts = re.findall(r"about ([\d,]+) of ([\d,]+)", card.inner_text().replace(",", ""))
    headline = map(float, re.findall(r"[\d.]+", card.locator(".lead").inner_text()))
    assert [100 * int(n) / int(total) for n, total in counts] == pytest.approx([*headline], abs=0.2)
    assert not re.search(r"--\w|\bnow\b", " ".join(page.locator("h3, .note").all_inner_texts()))
    page.close()


def test_a_label_is_compared_across_groups(browser, nlp, sample_rows, tmp_path):
    rows = [row | {"shop": ["a", "b", MARKUP][n % 3]} for n, row in enumerate(sample_rows[1100:])]
    rows += [row | {"shop": "b"} for row in rows if row["label"] == "billing"] * 3
    found = spacy_tmn.count(nlp, rows, tmp_path / "counts.html", by="shop")
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.goto((tmp_path / "counts.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("img").count() == 0 and "--" not in page.inner_text("main")

    cards = page.locator(".comparison")
    assert cards.first.locator("h3").inner_text() == "billing"
    assert cards.first.locator(".higher bdi").all_inner_texts() == ["b"]
    assert "no clear difference" in cards.last.inner_text()
    ratios = []
    for card in cards.all():
        assert card.locator("th bdi").all_inner_texts() == list(found["groups"])
        label = card.locator("h3 bdi").inner_text()
        for bar, part in zip(card.locator(".range").all(), found["groups"].values(), strict=True):
            length = float(bar.evaluate("bar => bar.style.getPropertyValue('--v')"))
            if label in part["labels"]:  # The last card may be of the texts that fit none.
                ratios.append(length * part["n_texts"] / part["labels"][label]["estimate"])
    assert ratios == pytest.approx([ratios[0]] * len(ratios), rel=0.03)

    with page.expect_download() as download:
        page.click("#download")
    table = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    row = next(row for row in table if (row["value"], row["name"]) == ("b", "billing"))
    figure = found["groups"]["b"]["labels"]["billing"]
    assert ([int(row["low"]), int(row["high"])], row["differs"]) == (figure["interval"], "higher")
    page.close()


OVERLAPS = """() => [...document.querySelectorAll("section, .scroll")].filter((box) =>
    box.checkVisibility() && box.scrollHeight > box.clientHeight + 2).length"""


def test_in_print_nothing_is_drawn_over_what_follows(browser, nlp, sample_rows, tmp_path):
    rows = [row | {"date": f"2024-{1 + n % 12:02}"} for n, row in enumerate(sample_rows)]
    spacy_tmn.write_report(nlp, rows[1100:], tmp_path / "report.html")
    spacy_tmn.trends(nlp, rows, tmp_path / "trends.html", date_column="date")
    spacy_tmn.count(nlp, rows, tmp_path / "counts.html", date_column="date")
    page = browser.new_page(viewport={"width": 720, "height": 400})
    page.goto((tmp_path / "report.html").as_uri())
    assert page.evaluate(OVERLAPS) > 0  # On a screen, these boxes scroll.
    page.emulate_media(media="print")
    for path in tmp_path.glob("*.html"):
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('.technical').forEach((part) => part.open = true)")
        assert page.evaluate(OVERLAPS) == 0, path.name
    page.close()
