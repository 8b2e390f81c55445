import pytest

from pcx_supervisor.config.textfile import append_text, read_text
from pcx_supervisor.errors import ConfigError


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_appended_lines_read_back_in_every_encoding(tmp_path, encoding, mark):
    file = tmp_path / "apps.toml"
    file.write_bytes(f"{mark}# é\r\na = 1".encode(encoding))
    append_text(file, "b = 2\n")
    assert read_text(file) == "# é\na = 1\nb = 2\n"


def test_a_bad_byte_after_a_byte_order_mark_is_located(tmp_path):
    (tmp_path / "apps.toml").write_bytes(b"\xef\xbb\xbfa\n\xe9\n")
    with pytest.raises(ConfigError, match=r"apps\.toml:2: byte 0xE9 is not valid UTF-8"):
        read_text(tmp_path / "apps.toml")
