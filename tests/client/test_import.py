import csv
import io
import itertools
import json
import os
import signal
import zipfile
from contextlib import suppress
from datetime import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcx_client.errors import CommandError, HttpError, UsageError
from pcx_client.importing import transfer
from pcx_client.importing.columns import Fields, read_rows, unit_notes
from pcx_client.importing.tables import read_table
from support.fuzzing import damaged, damaged_json, examples, noisy, spliced

FIELDS = [
    {"name": "name", "field": "text"},
    {"name": "amount", "field": "number"},
    {"name": "due_date", "field": "date"},
    {"name": "paid", "field": "bool"},
    {"name": "tags", "field": "select", "multiple": True, "values": ["in_stock", "new"]},
]
CLEAN = [
    {"name": "José", "amount": 1200.5, "due_date": "2026-03-25 00:00:00.000Z", "paid": True},
    {"name": "Zoë, Jr", "amount": -1234, "due_date": "2026-04-03 00:00:00.000Z", "paid": False},
]
_numbers = itertools.count()


def read(content, encoding="", mapped=(), **chosen):
    fields = Fields("bills", FIELDS, mapped)
    content = content.encode() if isinstance(content, str) else content
    table = read_table(content, fields.is_heading, encoding, "")
    rows, problems = read_rows(table, fields.of_columns(table), chosen)
    return list(rows.values()), problems


def workbook(*rows, **formats):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in rows:
        sheet.append(row)
    for cell, number_format in formats.items():
        sheet[cell].number_format = number_format
    book.save(saved := io.BytesIO())
    return saved.getvalue()


GERMAN = (
    "Rechnungen;;;\r\n\r\nName;Amount;Due Date;PAID\r\n"
    "José;1.200,50;25.03.2026;ja\r\n;;;\r\nZoë, Jr;-1.234;03.04.2026;nein\r\n"
)


@pytest.mark.parametrize(
    "content",
    [
        'name,amount,due_date,paid\nJosé,1200.5,2026-03-25,true\n"Zoë, Jr",-1234,2026-04-03,0',
        'name, amount, due-date, paid,\rJosé ,"$1,200.50",3/25/26,Yes,\r'
        '"Zoë, Jr" ,"(1,234)",4/3/26,No,',
        GERMAN.encode("cp1252"),
        GERMAN.encode("utf-8-sig"),
        GERMAN.replace(";", "\t").encode("utf-16"),
        "sep=|\nname|amount|due_date|paid\nJosé|1\u202f200,5|25 Mar 2026|x\n"
        "Zoë, Jr|−1'234|April 3, 2026|n",
        "\n\n".join(map(json.dumps, CLEAN)),
        json.dumps(CLEAN, indent=2),
        workbook(
            ["Bills"],
            [],
            ["Name", "Amount", "Due date", "Paid"],
            ["José", "1.200,5", datetime(2026, 3, 25), True],
            ["Zoë, Jr", -1234, datetime(2026, 4, 3), "no"],
        ),
    ],
    ids=["clean", "us", "cp1252", "bom", "utf16", "pipes", "jsonl", "json", "xlsx"],
)
def test_a_file_as_people_save_it_gives_the_same_rows(content):
    assert read(content) == (CLEAN, [])


@pytest.mark.parametrize(
    ("column", "cell", "flag", "chosen", "value"),
    [
        ("Due Date", "03/04/2026", "--dates", {"date": "mdy"}, "2026-03-04 00:00:00.000Z"),
        ("Amount", "1.234", "--decimal", {"number": "comma"}, 1234),
    ],
)
def test_an_ambiguous_column_is_named_with_its_flag(column, cell, flag, chosen, value):
    content = f"name;{column}\nx;{cell}\n"
    _, [problem] = read(content)
    assert (problem.row, problem.field, flag in problem.message) == (2, column, True)
    assert list(read(content, **chosen)[0][0].values()) == ["x", value]


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        *(("amount", cell) for cell in ("n/a", "12%", "1,2,3", "-", "12 kg")),
        *(
            ("due_date", cell)
            for cell in ("March 2026", "31/02/2026", "46000", "3 May 2026 9:00 CET")
        ),
        ("paid", "maybe"),
    ],
)
def test_a_cell_that_means_nothing_certain_is_a_bad_row(column, cell):
    rows, problems = read(f'name;{column}\n"two\nlines";\n\nx;{cell}\n')
    assert (len(rows), [each[:2] for each in problems]) == (1, [(5, column)])


@pytest.mark.parametrize(("cell", "value"), [("12.00", None), ("€12", None), ("1200.0", 1200)])
def test_an_amount_in_major_units_is_not_taken_for_minor_ones(cell, value):
    fields = Fields("deals", [{"name": "value_minor", "field": "number"}], ())
    table = read_table(f"value_minor\n{cell}".encode(), fields.is_heading, "", "")
    rows, problems = read_rows(table, fields.of_columns(table), {})
    assert ("minor units" in str(problems)) == (value is None)
    assert value is None or [*rows.values()] == [{"value_minor": value}]


@pytest.mark.parametrize(
    ("shown_as", "is_money"),
    [
        ('"€"#,##0', True),
        ("#,##0.00", True),
        ("[$CHF-807] 0", True),
        ('0" SEK"', True),
        ("[$-409]#,##0", False),
        ("General", False),
    ],
)
def test_a_cell_that_is_formatted_as_money_is_not_taken_for_minor_units(shown_as, is_money):
    fields = Fields("deals", [{"name": "value_minor", "field": "number"}], ["Amount=value_minor"])
    content = workbook(["Amount"], [60000], A2=shown_as)
    table = read_table(content, fields.is_heading, "", "")
    rows, problems = read_rows(table, columns := fields.of_columns(table), {})
    assert ("minor units" in str(problems)) == is_money
    assert [*rows.values()] == [{"value_minor": 60000}] * (not is_money)
    assert "1250 there means 12.50" in next(unit_notes(table, columns))
    assert read(content) == ([{"amount": 60000}], [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('amount,name\n1,"Buyer\n2,Seller\n3,"Boss"\n4,x', "closing quote"),
        ('amount\tname\n1\t"Fixer\n2\tSells 27" screens\n4\tx', "closing quote"),
        ('amount\tname\n1\t"Bud" Miller\n4\tx', "closing quote"),
        ("name,tags\nDirector, new,\nx,new", "more cells"),
        ("name,amount\nSubtotal,1\nTotal,2\nx,3", "a total"),
        ("name,amount\n4.41235E+11,1\nx,3", "has cut"),
    ],
)
def test_a_row_that_would_be_misread_is_a_bad_row(content, cause):
    rows, [problem] = read(content)
    assert (problem.row, rows[-1]["name"]) == (2, "x")
    assert cause in problem.message


def test_a_guessed_encoding_comes_with_a_word_to_judge_it_by():
    [note] = read_table("name\nAda\nRené Roy\n".encode("cp1252"), "name".__eq__, "", "").notes
    assert "Windows-1252, as in 'René'" in note


def test_a_phone_number_keeps_the_plus_that_its_cell_shows():
    assert read(workbook(["name"], [4420794600], A2='"+"0'))[0] == [{"name": "+4420794600"}]


@pytest.mark.parametrize("name", ["€12", "°C ±", "“a”", "€1 " * 300 + "€"])
def test_utf8_that_is_rich_in_signs_stays_utf8(name):
    assert read(f"name\n{name}") == ([{"name": name}], [])


def test_a_workbook_keeps_what_its_cells_show():
    rows, problems = read(
        workbook(["name", "amount"], [7, 1], ["a", "#N/A"], ["b", "=1+1"], A2="000")
    )
    assert (rows, [each.row for each in problems]) == ([{"name": "007", "amount": 1}], [3, 4])


CELLS = [
    [each["name"] for each in FIELDS],
    ["Ada", "(1.200,50)", "25.03.26 1:30 pm +01", "yes", '["new"]'],
    ["Ben", "$1e5", "3 April 2026 10:00 +0100", "0", "new; in stock"],
    ["Cy", "1'234", "00010101T000000+01", "x", "new"],
]


def as_csv(rows):
    csv.writer(text := io.StringIO()).writerows(row for row in rows if isinstance(row, list))
    return text.getvalue().encode(errors="surrogatepass")


def with_part_damaged(content, data):
    """A workbook in which one of the XML files is damaged."""
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(saved := io.BytesIO(), "w") as new,
    ):
        chosen = data.draw(st.sampled_from([name for name in old.namelist() if "sheet" in name]))
        for name in old.namelist():
            part = old.read(name)
            new.writestr(name, data.draw(spliced(part, DIGITS)) if name == chosen else part)
    return saved.getvalue()


DIGITS = st.sampled_from([b"", b"9", b"-", b"e999", b"9" * 400, b"<"])
BOOK = workbook(*CELLS, ["Di", 0.5, datetime(2026, 1, 31), True], B5="0%")


@examples(120)
@given(st.data())
def test_any_file_gives_rows_that_can_be_sent_or_a_message(data):
    match data.draw(st.sampled_from(["cells", "cells", "cells", "bytes", "json", "workbook"])):
        case "cells":
            content = as_csv(data.draw(damaged(CELLS)))
        case "bytes":
            content = data.draw(noisy(GERMAN.encode("utf-16")) | noisy(as_csv(CELLS)))
        case "json":
            content = data.draw(
                damaged_json([dict(zip(CELLS[0], row, strict=True)) for row in CELLS[1:]])
            )
        case _:
            content = with_part_damaged(BOOK, data)
    with suppress(UsageError):
        json.dumps(read(content)[0], ensure_ascii=False, allow_nan=False).encode()


def test_half_a_character_is_a_bad_line():
    rows, [problem] = read(rb'{"name": "\ud83d\ude00"}' + b"\n" + rb'{"name": "\ud83d"}')
    assert (rows, problem.row) == ([{"name": "😀"}], 2)


def test_a_number_is_no_date_and_a_comment_is_no_json():
    assert "as dates" in read(workbook(["name", "due_date"], ["a", 46106]))[1][0].message
    assert [each.row for each in read('// export\n{"name": "a"}')[1]] == [1]


def test_choices_and_guarded_text_are_understood():
    assert read("name,tags\n'+39 02,In Stock; NEW")[0] == [
        {"name": "+39 02", "tags": ["in_stock", "new"]}
    ]


def test_what_would_lose_values_stops_the_import():
    with pytest.raises(UsageError, match=r"amout \(did you mean amount"):
        read("name,amout\nx,1")
    assert read("name,amout,b\nx,1,2", mapped=["Amout=amount", "b="])[0] == [
        {"name": "x", "amount": 1}
    ]
    with pytest.raises(UsageError, match="line 2: a quote is never closed"):
        read('name,amount\n"x,1\ny,2\n')
    assert "more cells" in read("name,amount\nx,1,5")[1][0].message
    assert "a total" in read("name,amount\nx,１\nTotal,1")[1][0].message
    russian = "name\nИван Петров\nОльга\n".encode("cp1251")
    with pytest.raises(UsageError, match="--encoding"):
        read(russian)
    assert read(russian, "cp1251")[0][1] == {"name": "Ольга"}


@pytest.fixture
def small_calls(monkeypatch):
    monkeypatch.setattr(transfer, "MAX_ROWS", 3)


@pytest.fixture
def projects(ann, home):
    """Writes a file of projects with these names, and gives their keys a prefix of their own."""
    prefix = f"I{next(_numbers)}X"

    def write(*names, keys=()):
        lines = [
            f"{prefix}{key},{name}" for key, name in zip(keys or range(99), names, strict=False)
        ]
        (home / "p.csv").write_text("\n".join(["Key,Name", *lines]))
        return "import", "projects", "p.csv"

    def stored():
        rows = ann.sql("SELECT name FROM projects WHERE key LIKE ? ORDER BY key", f"{prefix}%")
        return "".join(row["name"] for row in rows)

    write.stored, write.prefix = stored, prefix
    return write


def test_a_second_run_keeps_a_correction_unless_told_to_update(pcx, ann, projects, small_calls):
    command = (*projects(*"abcde"), "--key", "KEY")
    assert (pcx(*command, "--dry-run").json["created"], projects.stored()) == (5, "")
    assert pcx(*command).json["created"] == 5
    [last] = ann.records("projects", filter=f"key = '{projects.prefix}4'")
    ann.revise(last, name="E")
    again = pcx(*command).json
    assert (again["unchanged"], again["changes"], projects.stored()) == (5, [], "abcdE")
    assert again["differences"] == [
        {"line": 6, "id": last["id"], "field": "name", "stored": "E", "given": "e"}
    ]
    assert (pcx(*command, "--update").json["updated"], projects.stored()) == (1, "abcde")


def test_every_call_is_checked_before_any_is_written(pcx, projects, small_calls):
    said = pcx(*projects(*"abcd", "", "f", "", keys=[0, 1, 2, 3, 4, 1, 6]), status=1).err
    assert "lines 6, 8: name: Cannot be blank." in said
    assert "line 7: key: line 3 has the same" in said
    assert projects.stored() == ""


def test_a_row_can_name_one_of_an_earlier_call(pcx, ann, projects, small_calls):
    pcx(*projects("p"))
    key, top = f"{projects.prefix}0", f"Top {projects.prefix}"
    lines = [f"{key},{top},Epic,", *(f"{key},Step {n},Task,{top}" for n in range(4))]
    content = "\n".join(["project,title,type,parent", *lines]).encode()
    assert pcx("import", "issues", "-", "--dry-run", stdin=content).json["created"] == 5
    pcx("import", "issues", "-", stdin=content)
    below = "SELECT 1 FROM issues c JOIN issues p ON p.id = c.parent WHERE p.title = ?"
    assert len(ann.sql(below, top)) == 4


@pytest.mark.parametrize("twins", [("TWIN", "twin"), ("Twin", "Twin")])
def test_a_name_of_two_rows_of_an_earlier_call_is_refused_before_any_write(
    pcx, ann, projects, small_calls, twins
):
    pcx(*projects("p"))
    key = f"{projects.prefix}0"
    lines = [f"{key},{title} {key},Epic," for title in (*twins, "a", "b", "c")]
    content = "\n".join(["project,title,type,parent", *lines, f"{key},Step,Task,Twin {key}"])
    said = pcx("import", "issues", "-", stdin=content.encode(), status=1).err
    assert "line 7: parent: 2 records of issues are called" in said
    assert ann.sql("SELECT 1 FROM issues WHERE key LIKE ?", f"{key}-%") == []


def test_a_key_is_the_same_in_two_calls_however_its_new_parent_is_spelt(pcx, projects, small_calls):
    pcx(*projects("p"))
    key = f"{projects.prefix}0"
    lines = [f"{key},Top {key},Epic,", *(f"{key},{t},Task,Top {key}" for t in "abcd")]
    content = "\n".join(["project,title,type,parent", *lines, f"{key},a,Task,TOP {key}"]).encode()
    keys = ("--key", "parent", "--key", "title")
    said = pcx("import", "issues", "-", *keys, stdin=content, status=1).err
    assert "1 bad row" in said
    assert "line 7: parent, title: line 3 has the same" in said


def test_calls_that_run_out_of_time_are_halved(pcx, projects, monkeypatch):
    send = transfer.call_bulk

    def slow(server, body):
        if len(body["rows"]) > (2 if body.get("dryRun") else 1):
            raise HttpError(400, {"data": {"rows": {"code": "bulk_too_slow"}}})
        return send(server, body)

    monkeypatch.setattr(transfer, "call_bulk", slow)
    assert (pcx(*projects(*"abcde")).json["created"], projects.stored()) == (5, "abcde")


def during_the_first_write(monkeypatch, happen):
    send, pending = transfer.call_bulk, [happen]

    def call(server, body):
        answer = send(server, body)
        if not body.get("dryRun") and pending:
            pending.pop()()
        return answer

    monkeypatch.setattr(transfer, "call_bulk", call)


def test_an_interruption_says_what_was_written(pcx, projects, small_calls, monkeypatch):
    during_the_first_write(monkeypatch, lambda: os.kill(os.getpid(), signal.SIGINT))
    said = pcx(*projects(*"abcde"), status=130).err
    assert "Lines 2-4 were written: 3 created" in said
    assert "Lines 5-6 were not written." in said
    assert projects.stored() == "abc"
    pcx(*said.rpartition("pcx ")[2].split())
    assert projects.stored() == ""


def test_a_lost_answer_is_not_called_a_failure(pcx, projects, small_calls, monkeypatch):
    def lose():
        raise CommandError("no whole answer")

    during_the_first_write(monkeypatch, lose)
    command = (*projects(*"abcde"), "--key", "key")
    assert "Lines 2-4 got no answer" in pcx(*command, status=1).err
    assert (pcx(*command).json["created"], projects.stored()) == (2, "abcde")


def test_a_clash_after_the_check_stops_at_a_known_line(
    pcx, ann, projects, small_calls, monkeypatch
):
    key = f"{projects.prefix}4"
    during_the_first_write(monkeypatch, lambda: ann.create("projects", key=key, name="!"))
    said = pcx(*projects(*"abcde"), status=1).err
    assert "Lines 5-6 were not written." in said
    assert "line 6: key: Value must be unique." in said
    assert projects.stored() == "abc!"
