import pytest

from pcx_supervisor.cli.addresses import Person, distinct, from_file, from_words
from pcx_supervisor.cli.arguments import build_parser
from pcx_supervisor.errors import SupervisorError

ADA, ZOE = Person("ada@example.com", "Ada King"), Person("zoe@example.com", "Zoë O'Neil")


@pytest.mark.parametrize(
    "text",
    [
        '# staff\nAda King <ada@example.com>,\n\n"Zoë O\'Neil" <zoe@example.com>  # new',
        "ada@example.com,Ada King\nzoe@example.com;Zoë O'Neil\n",
        "Staff\n\nName;E-mail;Manager\nAda King;ada@example.com;zoe@example.com\n;;\n"
        "Zoë O'Neil ; zoe@example.com",
        "First Name\tLast Name\tAddress\tEmail Address\nAda\tKing\t1 High St\tada@example.com\n"
        "Zoë\tO'Neil\t\tmailto:zoe@example.com\n",
        'email,name,notes\nada@example.com,Ada King,"a,\nb"\nzoe@example.com,"Zoë O\'Neil",\n',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_lists_and_tables_name_the_same_people(tmp_path, text, encoding):
    (tmp_path / "people").write_text(text, encoding, newline="\r\n")
    assert from_file(tmp_path / "people") == [ADA, ZOE]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ada@example.com\nzoe at example.com\n", "line 2 has no email address"),
        ("name,email\nAda,ada@example.com\nZoe,\n", "line 3 has no email address"),
        ("ada@example.com,zoe@example.com\n", "line 1 has several addresses"),
        ("email,work email\na@example.com,b@example.com\n", "several headings"),
        ("email\n", "names nobody"),
    ],
)
def test_a_doubtful_file_is_refused_whole(tmp_path, text, cause):
    (tmp_path / "people").write_text(text)
    with pytest.raises(SupervisorError, match=cause):
        from_file(tmp_path / "people")


def test_words_name_each_person_once():
    words = [str(ADA), "ADA@example.com,", "b@example.com,c@example.com"]
    assert distinct(from_words(words)) == [ADA, Person("b@example.com"), Person("c@example.com")]


def test_flags_may_stand_between_the_words():
    words = ["account", "tasks", "--json", "add", "--name", "Ada", "a@b.co", "--", "-c@d.co"]
    assert build_parser().parse_args(words).words == ["tasks", "add", "a@b.co", "-c@d.co"]
