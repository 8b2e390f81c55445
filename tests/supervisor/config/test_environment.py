import pytest

from pcx_supervisor.config.environment import read_env_file, read_secret
from pcx_supervisor.errors import ConfigError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_env_file_is_read_as_written_with_nothing_expanded(tmp_path, encoding):
    lines = [
        "# mail",
        "PLAIN=a=b#c # note",
        'export QUOTED = "two\\nlines # kept" # note',
        "RAW='$HOME \\n é'",
        "EMPTY=",
        'PEM="-----BEGIN KEY-----',
        "# A=b",
        "",
        '-----END KEY-----"  # note',
        "FOLDER='C:\\\\bin",
        "\\'",
    ]
    (tmp_path / "app.env").write_bytes("\r\n".join(lines).encode(encoding))
    assert read_env_file(tmp_path / "app.env") == {
        "PLAIN": "a=b#c",
        "QUOTED": "two\nlines # kept",
        "RAW": "$HOME \\n é",
        "EMPTY": "",
        "PEM": "-----BEGIN KEY-----\n# A=b\n\n-----END KEY-----",
        "FOLDER": "C:\\\\bin\n\\",
    }


@pytest.mark.parametrize("line", ["hunter2", 'KEY="hunter2', "1KEY=hunter2", "KEY=hunter2\0"])
def test_a_bad_line_is_located_but_not_repeated(tmp_path, line):
    (tmp_path / "app.env").write_text(f'A="1\n2"\n{line}\nB="3"\n')
    with pytest.raises(ConfigError, match=r"app\.env:3: ") as raised:
        read_env_file(tmp_path / "app.env")
    assert "hunter2" not in str(raised.value)


def test_a_secret_file_holds_one_line(tmp_path):
    file = tmp_path / "google.secret"
    file.write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    assert read_secret(file) == "s3cret"
    for content in ("", "one\ntwo"):
        file.write_text(content)
        with pytest.raises(ConfigError, match="on one line"):
            read_secret(file)
