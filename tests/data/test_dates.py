import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spacy_tmn import TMNError
from spacy_tmn.data.dates import DateColumn

FORMS = {
    "day-first": ["%d/%m/%Y", "%d.%m.%y", "%d-%m-%y", "%d %m %Y", "%d-%b-%y"],
    "month-first": ["%m/%d/%Y", "%m-%d-%y", "%m.%d.%Y"],
    "year-first": ["%y-%m-%d", "%y/%m/%d", "%y-%b-%d"],
    None: [
        "%Y-%m-%d",
        "%Y%m%d",
        "%Y-%b-%d",
        "%Y. %m. %d.",
        "%d %B %Y",
        "%b %d, %Y",
        "%Y年%m月%d日",
    ],
}
SURROUNDINGS = [
    "{}",
    "%a {}",
    "%A, {}",
    "{} - %H:%M",
    "{} %I %p",
    "{} %H:%M:%S.%f+02:00",
    "%H:%M {}",
]


def read(*cells, order=None):
    column = DateColumn("a.csv", "date", order)
    readings = [column.read(cell, line) for line, cell in enumerate(cells, 1)]
    days = column.settle()
    return [days[key].isoformat() for key in readings]


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-25", "2024-03-25T23:59:59.123+02:00", "2024/3/25 8:05", "20240325", "45376"),
        *("25.03.2024", "25/3/24 17:30", "3/25/2024 5:30 PM", "25-Mar-24", "2024年3月25日"),
        *("March 25th, 2024", "Mon, 25 Mar 2024 10:00:00 GMT", "25-MAR-2024 15:01:01.79"),
        *("1711368000", "1711368000000", "2024-Mar-25", "20240325T101500Z"),
    ],
)
def test_dates_as_people_write_them(cell):
    order = "month-first" if cell.startswith("3/") else "day-first"
    assert read(cell, order=order) == ["2024-03-25"]


@pytest.mark.parametrize(
    "cell", ["soon", "25 March", "31/02/2024", "12", "10:30", "2026-Q2", "2026-W10-3", "260305"]
)
def test_no_date_is_made_up(cell):
    with pytest.raises(TMNError, match="line 1 is no date"):
        read(cell)


@pytest.mark.parametrize("cell", ["Wed 04/03/2026", "04/03/2026 - 10:15", "4/3/2026 5 PM"])
def test_the_order_applies_to_every_form(cell):
    assert read(cell, order="day-first") + read(cell, order="month-first") == [
        "2026-03-04",
        "2026-04-03",
    ]


def test_other_dates_of_the_same_form_show_the_order():
    assert read("04/03/2026", "03/25/2026") == ["2026-04-03", "2026-03-25"]
    assert read("04/03/26", "25/03/26") == ["2026-03-04", "2026-03-25"]
    assert read("25.03.2026", "03/25/2026") == ["2026-03-25"] * 2


@pytest.mark.parametrize(
    "cells", [("04.03.2026", "03/25/2026"), ("26-03-05",), ("26-03-05", "26-04-17"), ("26-Mar-05",)]
)
def test_an_unclear_order_is_asked_for(cells):
    with pytest.raises(TMNError, match=r"line 1 .*--date-order"):
        read(*cells)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    start=st.datetimes(datetime.datetime(1995, 1, 1), datetime.datetime(2035, 1, 1)),
    offsets=st.lists(st.integers(0, 90), min_size=1, max_size=4),
    form=st.sampled_from([(order, form) for order, forms in FORMS.items() for form in forms]),
    around=st.sampled_from(SURROUNDINGS),
)
def test_a_date_is_read_rightly_or_asked_about(start, offsets, form, around):
    times = [start + datetime.timedelta(days) for days in offsets]
    cells = [time.strftime(around.format(form[1])) for time in times]
    days = [time.date().isoformat() for time in times]
    assert read(*cells, order=form[0] or "day-first") == days
    try:
        assert read(*cells) == days
    except TMNError as error:
        assert form[0] and f"--date-order {form[0]}" in str(error)


@pytest.mark.parametrize(
    "cell",
    [
        "Thu Mar 05 2026 01:00:00 GMT+0100 (Central European Standard Time)",
        *("05.03.2026 17:39 Uhr", "05/03/2026 à 17:39", "05/03/2026 à 17h39", "5.3.2026 14.30"),
        *("05/Mar/2026:10:15:00 +0000", "2026-03-05T00:15:00+01:00[Europe/Paris]"),
        *("5. März 2026", "Donnerstag, 5. März 2026 um 14:30", "jeudi 5 mars 2026", "5 Mart 2026"),
        *("2026-03-05 12:26 IST", "20260305 22.14"),
        *("5 de marzo de 2026", "5 марта 2026 г.", "2026. március 5.", "5.3.2026 klo 14.30.10"),
        *(
            "Thu Mar  5 10:00:00 CET 2026",
            "10:15 MAR 5 2026",
            "Thu 5.03.26",
            "2026年3月5日 下午3:00",
        ),
    ],
)
def test_dates_in_other_languages_and_from_programs(cell):
    assert read(cell, order="day-first") == ["2026-03-05"]


def test_the_column_shows_the_language():
    assert read("3 listopada 2026", "3 grudnia 2026")[0] == "2026-11-03"
    assert read("3. listopada 2026.", "3. prosinca 2026.")[0] == "2026-10-03"
    assert read("mar, 3 de febrero de 2026", "1er mars 2026") == ["2026-02-03", "2026-03-01"]
    with pytest.raises(TMNError, match=r"line 1 .*several languages"):
        read("3 listopada 2026")


@pytest.mark.parametrize(
    "cells",
    [
        ("2025-03-31T23:30:00-08:00", "2025-04-01T07:30:00Z"),
        ("Mar 31, 2025 11:30 PM PDT", "2025-04-01 06:30 UTC", "1743489000"),
        ("2025-04-02 05:15+05:30", "Mon Mar 31 2025 20:00:00 GMT-0400 (Eastern Daylight Time)"),
        ("2025-04-02T00:30+01:00", "2025-04-02T01:30+02:00"),
    ],
)
def test_several_time_zones_are_read_as_utc(cells):
    assert set(read(*cells)) == {"2025-04-01"}


@pytest.mark.parametrize(
    ("winter", "summer"), [("-08:00", "-08:00"), ("-08:00", "-07:00"), ("Z", "+01:00")]
)
def test_one_time_zone_keeps_its_days(winter, summer):
    cells = (f"2025-01-31T23:30{winter}", f"2025-07-01T00:30{summer}")
    assert read(*cells) == ["2025-01-31", "2025-07-01"]
