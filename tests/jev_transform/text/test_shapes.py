import csv
import io
import json
import random
import re
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jev_transform.text.excerpts import excerpt
from jev_transform.text.shapes.skimming import LARGEST_TO_DIVIDE
from jev_transform.transcript.messages import Kind
from jev_transform.tuning import Tuning
from tests.jev_transform.builders import Talk, numbered, read, run, tool, write

GAP = re.compile(r"^\[\.\.\.(?: [^\]\n]*)?\]$", re.MULTILINE)
WORDS = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heath", "inlet", "juniper", "knoll", "larch"]


def prose(words, seed=0):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def stand_in(result, prompt="Look into it.", budget=0):
    """What stays of a result, or of a call, without the marker."""
    talk = Talk(prompt)
    talk.step(tool("lookup", Kind.OTHER, result) if isinstance(result, str) else result)
    talk.session.update(talk.messages)
    return excerpt(talk.session.history.entries[0], talk.session.signals, budget, None, Tuning()).rpartition("\n")[0]


def assert_is_made_of(kept, original):
    at = 0
    for part in GAP.split(kept):
        at = original.index(part.strip(), at) + len(part.strip())


def orders(count=90):
    found = [{"customer": "Bo Example", "memo": prose(9, n), "state": "paid", "id": 7000 + n} for n in range(count)]
    found[count // 2]["state"] = "disputed"
    return found


def as_yaml(records):
    return "orders:\n" + "\n".join(
        "- " + "\n  ".join(f"{key}: {each[key]}" for key in reversed(each)) for each in records
    )


FORMS = {
    "one line": lambda records: json.dumps({"orders": records}),
    "indented": lambda records: json.dumps({"data": {"orders": records}}, indent=2),
    "a record a line": lambda records: "\n".join(map(json.dumps, records)),
    "by key": lambda records: json.dumps({str(each.pop("id")): each for each in records}, indent=1),
    "python": lambda records: repr([each | {"due": date(2030, 1, 2), "sum": Decimal("1.50")} for each in records]),
    "tuples": lambda records: repr([tuple(each.values()) for each in records]),
    "in other text": lambda records: f"### Result\n{json.dumps(records, indent=2)}\n### Done",
    "yaml": as_yaml,
    "paragraphs": lambda records: as_yaml(records)[8:].replace("\n  ", "\n").replace("- ", "\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_unusual_value_stays_with_its_own_record(form):
    text = FORMS[form](orders())
    kept = stand_in(text)

    assert_is_made_of(kept, text)
    assert "7045" in next(part for part in GAP.split(kept) if "disputed" in part)
    assert len(kept) < len(text) / 8


@pytest.mark.parametrize("call", [lambda text: read("orders.json", numbered(text)), lambda text: run("curl x", text)])
def test_shape_goes_by_content_and_not_by_tool(call):
    made = call(json.dumps(orders(), indent=2))
    kept = stand_in(made)

    assert_is_made_of(kept, made.result)
    assert "disputed" in kept and '"id": 7045' in kept and "of 90 items]" in kept


@pytest.mark.parametrize("dump", [json.dumps, lambda value: json.dumps(value, indent=2), repr])
@pytest.mark.parametrize(
    ("value", "wanted"),
    [
        ({"echo": {"body": prose(600)}, "status": "bounced", "error": "no such mailbox"}, ["bounced", "no such"]),
        ({"legs": orders(12), "booking": {"locator": "ZK4P9W"}}, ["ZK4P9W"]),
        ({"rows": orders(), "meta": {"has_more": True, "next": "b2Zmc2V0"}}, ["has_more", "b2Zmc2V0"]),
        ({"data": orders(), "errors": [{"message": "rate limit"}]}, ["rate limit"]),
        ({"output": "step done\n" * 200 + "error: disk full\n" + "step done\n" * 200, "code": 3}, ["disk full", "3"]),
    ],
)
def test_outcome_stays_and_the_echo_goes(value, wanted, dump):
    kept = stand_in(dump(value))

    assert all(each in kept for each in wanted) and len(kept) < len(dump(value)) / 2


def table(style, header, rows):
    if style in ",;\t":
        written = io.StringIO()
        csv.writer(written, delimiter=style, lineterminator="\n").writerows([header, *rows])
        return written.getvalue().rstrip("\n")
    if style == "aligned":
        return "\n".join("".join(f"{cell:<30}" for cell in row).rstrip() for row in [header, *rows])
    first, *others = ("| " + " | ".join(map(str, row)) + " |" for row in [header, *rows])
    rule = "+----+----+----+"
    return "\n".join([first, "|---|---|---|", *others] if style == "markdown" else [rule, first, rule, *others, rule])


STYLES = [",", ";", "\t", "aligned", "markdown", "boxed"]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("prompt", ["How much does Porto owe?", "and porto?", "Look at invoice 4137."])
def test_table_keeps_its_header_its_count_and_the_row_that_was_named(style, prompt):
    rows = [[4000 + n, "Porto" if n == 137 else f"Town {prose(2, n)}", 100 + n] for n in range(300)]
    text = table(style, ["invoice", "town", "owed"], rows)
    kept = stand_in(text, prompt)

    assert_is_made_of(kept, text)
    assert "owed" in kept and "Porto" in kept and "of 300 rows]" in kept and len(kept) < 900


@pytest.mark.parametrize("header", ["", "nr;name;sum\n", "Nr.;Name, Vorname;2030 (EUR)\n", 'sep=;\n"a";"b";"c";\n'])
@pytest.mark.parametrize(
    "call", [lambda text: read("/repo/owed.csv", numbered(text)), lambda text: run("./owed", text)]
)
def test_named_row_among_semicolons_stays_whatever_the_header(header, call):
    rows = [f"K-{1000 + n};{WORDS[n % 12]}, {WORDS[n % 7]};{n},50" for n in range(600)]

    assert rows[377] in stand_in(call(header + "\n".join(rows)), "What does K-1377 owe?")


def test_cell_of_several_lines_stays_whole():
    rows = [[n, f"first {n}\nsecond {n}", "held" if n == 70 else "sent"] for n in range(200)]

    assert '70,"first 70\nsecond 70",held' in stand_in(table(",", ["id", "memo", "state"], rows))


@pytest.mark.parametrize(
    ("line", "odd"),
    [
        ("2030-01-02 10:00:{0:02} INFO served job_{1} in {1} ms", "2030-01-02 10:00:00 ERROR pool is exhausted"),
        ("Jan  2 10:00:{0:02} web cron[{1}]: session opened", "Jan  2 10:00:00 web kernel: eth0 link is down"),
        ('h - [02/Jan/2030:10:00:{0:02}] "GET /a/{1}" 200 {1}', 'h - [02/Jan/2030:10:00:00] "GET /a/1" 503 7'),
        ('{{"at": {1}, "level": "info", "msg": "ok"}}', '{"at": 9, "level": "error", "msg": "ok"}'),
        ("copied block {1} of 900", "checksum differs, using the mirror"),
    ],
)
def test_log_keeps_what_is_unusual_and_its_end(line, odd):
    lines = [line.format(n % 60, n) for n in range(600)]
    kept = stand_in("\n".join([*lines[:333], odd, *lines[333:]]))

    assert odd in kept and len(kept) < 900
    assert lines[-1] in kept


@pytest.mark.parametrize(
    "form",
    [
        "Title: {0}\nURL: {1}\nText: {2}\n\n",
        "3. {0}\n   {1}\n   {2}\n",
        "3. [{0}]({1})\n{2}\n\n",
        "## {0}\n{1}\n\n{2}\n\n",
        '{{"title": "{0}", "snippet": "{2}", "link": "{1}"}}\n',
    ],
)
def test_every_hit_keeps_its_title_and_address(form):
    hits = [(f"Kettles of {WORDS[n]}", f"https://example.org/{n}/kettle", prose(120, n)) for n in range(10)]
    kept = stand_in("".join(form.format(*hit) for hit in hits))

    assert all(title in kept and address in kept for title, address, _ in hits) and len(kept) < 1500


SECTIONS = ["Delivery", "Returns", "Warranty"]
MENU = ["Home", "Basket", "Careers"] * 8
PAGES = {
    "markdown": "We use cookies to improve this site. Accept all?\n"
    + "".join(f"* [{each}](/{each})\n" for each in MENU)
    + "Source: https://example.org/terms\n\n# Terms of sale\n\n"
    + "".join(f"## {each}\n\n{prose(300)}\n\n" for each in SECTIONS),
    "html": '<html><head><title>Terms of sale</title><link rel="canonical" href="https://example.org/terms"></head>'
    + "<body><div>We use cookies.</div><nav>"
    + "".join(f"<li><a>{each}</a></li>" for each in MENU)
    + "</nav>"
    + "".join(f"<h2>{each}</h2><p>{prose(300)}</p>" for each in SECTIONS),
    "tree": "- Page URL: https://example.org/terms\n- Page Title: Terms of sale\n- navigation [ref=e1]:\n"
    + "".join(f'  - link "{each}" [ref=e2]\n' for each in MENU)
    + "- main [ref=e3]:\n"
    + "".join(f'  - heading "{each}" [level=2]\n' + f"  - paragraph: {prose(30)}\n" * 9 for each in SECTIONS),
}


@pytest.mark.parametrize("form", PAGES)
def test_page_keeps_its_title_address_and_headings_and_not_its_menus(form):
    kept = stand_in(PAGES[form])

    assert_is_made_of(kept, PAGES[form])
    assert all(each in kept for each in ["Terms of sale", "https://example.org/terms", *SECTIONS])
    assert "cookies" not in kept and "Basket" not in kept


def test_column_stays_under_its_own_table_and_cell_under_its_own_row():
    filler = "".join(f"  {word} text, -- {prose(9)}\n" for word in WORDS)
    schema = "".join(f"CREATE TABLE t{n} (\n{filler}  column_of_t{n} int\n);\n" for n in range(5))
    tree = "".join(f'- row "user {n}":\n  - cell "{"root_account" if n == 40 else "x"}"\n' for n in range(90))

    assert re.search(r"CREATE TABLE t3 \(\n[^(]*column_of_t3", stand_in(schema, budget=900))
    assert '- row "user 40":\n  - cell "root_account"' in stand_in(tree, budget=300)


@pytest.mark.parametrize("between", ["\n", ". "])
def test_handle_at_the_end_of_a_text_stays(between):
    text = between.join([*(prose(14, n) for n in range(80)), "Not finished yet, poll job p4w8z1"])

    assert stand_in(text).endswith("Not finished yet, poll job p4w8z1")


@pytest.mark.parametrize("figure", ["7,654,321", "7654321.25", "12:34:56", "2030/11/22"])
@pytest.mark.parametrize("padding", range(10))
def test_no_figure_on_a_long_line_is_clipped(figure, padding):
    kept = stand_in("x" * padding + f" {figure}" * 500)

    assert set(kept.replace("[...]", " ").split()) - {"x" * padding} == {figure}


def test_result_that_does_not_parse_is_cut_by_its_lines():
    text = json.dumps(orders())[:-20]

    assert stand_in(text).startswith(text[:250])


@pytest.mark.parametrize(
    "text",
    [
        "const routes = [\n" + "".join(f"{{ path: '/{n}', name: 'r{n}' }},\n" for n in range(200)) + "]",
        "".join(f"ok  \texample.org/pkg{n}\t0.{n}s\n" for n in range(200)),
        "".join(f"src/a.go:{n}:\tx, y := f({n})\n" for n in range(200)),
    ],
)
def test_code_and_what_tools_say_of_it_have_no_shape(text):
    assert stand_in(run("make", text)).startswith(text[:250]) and "[... " not in stand_in(run("make", text))


def test_wrapper_and_note_of_the_tool_stay_round_a_shape():
    text = f"<untrusted_data>\n{json.dumps(orders(), indent=1)}\n</untrusted_data>\n(Output truncated. Use offset=90.)"
    kept = stand_in(text)

    assert kept.startswith("<untrusted_data>\n") and kept.endswith(text[text.index("</untrusted") :])


def test_stand_in_with_counted_gaps_cannot_be_written_back():
    talk = Talk()
    talk.step(tool("export", Kind.OTHER, json.dumps(orders())))
    talk.much_later()

    assert "of 90 items]" in talk.sent(1)
    assert talk.refusal(write("copy.json", talk.sent(1).rpartition("\n")[0]))


@pytest.mark.parametrize("shape", ["json", "table", "log", "hits", "page"])
def test_a_small_example_of_each_shape(shape):
    example = (Path(__file__).with_name("shapes") / f"{shape}.txt").read_text(encoding="utf-8")
    before, after = map(str.strip, example.split("=== becomes ==="))
    assert stand_in(before, "What does Porto owe?") == after


# Each made-up value carries the number of its record, and ends with a letter that shows that it is whole.
_PADDING = st.text(st.sampled_from("ab ,:{}[]\"'\\|é"), max_size=30)
_FIELDS = st.lists(st.tuples(st.sampled_from(WORDS), _PADDING, st.integers(0, 2)), min_size=1, max_size=6)
_VALUE = re.compile(r"value_of_(\d+)_(\d+)")


@settings(max_examples=150, deadline=None)
@given(
    st.lists(_FIELDS, min_size=2, max_size=40),
    st.sampled_from(["id", "order_id", "ref"]),
    st.sampled_from([json.dumps, lambda value: json.dumps(value, indent=2), repr]),
    st.booleans(),
    st.integers(0, 3000),
)
def test_no_value_in_json_is_clipped_or_stands_in_another_record(fields, key, dump, is_id_last, budget):
    records, values = [], {}
    for number, own in enumerate(fields):
        record = {}
        for at, (name, padding, depth) in enumerate(own):
            value = values[number, at] = f"value_of_{number}_{at} {padding}z"
            record[name] = [value, {"inner": value}, [value]][depth]
        identity = {key: f"record {number}."}
        records.append(record | identity if is_id_last and key != "ref" else identity | record)
    text = dump({"records": records})
    kept = stand_in(text, budget=budget)

    assert_is_made_of(kept, text)
    for match in _VALUE.finditer(kept):
        number, is_after = int(match[1]), is_id_last and key != "ref"
        owners = re.findall(r"record (\d+)\.", kept[match.end() :] if is_after else kept[: match.start()])
        assert int(owners[0 if is_after else -1]) == number
        assert dump(values[number, int(match[2])]) in kept


@settings(max_examples=150, deadline=None)
@given(st.lists(st.integers(3, 60), min_size=1, max_size=4), st.sampled_from(STYLES), st.integers(0, 3000), st.data())
def test_no_row_is_clipped_or_stands_under_another_header(sizes, style, budget, data):
    cell = st.text(st.sampled_from('ab,;"'), min_size=1, max_size=9)
    tables = [
        table(style, [f"table {n}.", "b", "c"], [[f"value_of_{n}_{at}", data.draw(cell), at] for at in range(size)])
        for n, size in enumerate(sizes)
    ]
    text = "\n\n".join(tables)
    kept = stand_in(text, budget=budget)

    assert {line for line in kept.split("\n") if not GAP.match(line)} <= set(text.split("\n"))
    for match in _VALUE.finditer(kept):
        assert re.findall(r"table (\d+)\.", kept[: match.start()])[-1] == match[1]


@settings(max_examples=200, deadline=None)
@given(st.sampled_from([*PAGES.values(), *(form(orders(12)) for form in FORMS.values())]), st.data())
def test_damaged_result_still_gives_only_its_own_pieces(whole, data):
    start, end = sorted(data.draw(st.tuples(st.integers(0, len(whole)), st.integers(0, len(whole)))))
    damage = data.draw(_PADDING | st.sampled_from(["\r\n", "\n\n", "\x00", "<![x"]))
    text = f"{whole[:start]}{damage}{whole[end:]}."

    assert_is_made_of(stand_in(text, budget=500).replace("[...]", "\n[...]\n"), text)


@pytest.mark.parametrize("form", ["one line", "lines", "log"])
def test_result_too_large_to_take_apart_keeps_its_ends_its_failure_and_the_named_record(form):
    rows = [{"id": f"ord-{n}", "state": "paid", "error": None} for n in range(40_000)]
    rows[25_000] |= {"state": "payment failed"}
    text = {
        "one line": json.dumps({"orders": rows, "next_cursor": "abc"}),
        "lines": "\n".join(map(json.dumps, [*rows, {"next_cursor": "abc"}])),
        "log": "".join(f"10:00:00 INFO {each['id']} {each['state']}\n" for each in rows) + "next_cursor abc",
    }[form]
    kept = stand_in(text, "What became of ord-1234?")

    assert len(text) > LARGEST_TO_DIVIDE and len(kept) < 3000
    assert all(re.search(each, kept) for each in (r"ord-0\b", r"ord-1234\b.*paid", "ord-25000.*failed", "cursor.*abc"))
    assert all(part.strip() in text for part in GAP.split(kept)) and "ord-12345" not in kept
