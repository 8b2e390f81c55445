"""What `erase` does with a name or an id that is no record's."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pcx_worker.errors import CommandError
from pcx_worker.files.upload import File
from pcx_worker.lifecycle.erasing import erase_record
from pcx_worker.runtime import open_runtime
from pcx_worker.sdk import Collection, FileField
from support.fuzzing import examples, spliced

ID = "a" * 15


def test_any_other_name_or_id_is_not_found_and_erases_nothing(options, tmp_path):
    runtime = open_runtime(options)
    runtime.app.save(Collection("notes", [FileField("scan")]))
    runtime.app.create("notes", {"id": ID, "scan": File(b"kept", "a.txt")})
    stored = list(runtime.app.files.list(""))

    @examples(40)
    @given(st.just("notes") | spliced("notes"), spliced(ID).filter(lambda id: id != ID))
    @example("notes", "")
    @example("notes", ".")
    @example("notes", "..")
    @example("notes", f"{ID}/")
    @example("notes", f"b/../{ID}")
    def check(name, record_id):
        with pytest.raises(CommandError):
            erase_record(runtime, name, record_id, tmp_path)
        assert list(runtime.app.files.list("")) == stored

    with runtime.closing:
        check()
