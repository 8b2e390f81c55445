"""Fields that hold one or several choices, record ids or file names."""

from typing import Any

from pcx_worker.errors import FieldError
from pcx_worker.files.upload import File
from pcx_worker.records.fields.base import ListField
from pcx_worker.values.convert import to_text_list

DEFAULT_FILE_SIZE = 5 * 1024 * 1024


class SelectField(ListField, kw_only=True, tag="select"):
    """A field that holds one or several of `values`."""

    type = "select"

    values: list[str] = []

    def check(self, value: Any) -> None:
        chosen = value if self.multiple else [value]
        self.check_count(chosen)
        for item in chosen:
            if item not in self.values:
                raise FieldError(
                    "validation_invalid_value", f"Invalid value {item}", {"value": item}
                )


class RelationField(ListField, kw_only=True, tag="relation"):
    """A field that holds the ids of one or several records of a collection."""

    type = "relation"

    collection_id: str = ""
    cascade_delete: bool = False
    min_select: int = 0

    def check(self, value: Any) -> None:
        ids = value if self.multiple else [value]
        if len(ids) < self.min_select:
            raise FieldError(
                "validation_not_enough_values",
                f"Select at least {self.min_select}",
                {"minSelect": self.min_select},
            )
        self.check_count(ids)


class FileField(ListField, kw_only=True, tag="file"):
    """A field that holds file names. The record keeps new files apart until it is saved."""

    type = "file"

    max_size: int = 0
    mime_types: list[str] = []
    thumbs: list[str] = []
    protected: bool = False

    @property
    def body_allowance(self) -> int:
        return (self.max_size or DEFAULT_FILE_SIZE) * max(self.max_select, 1)

    def check(self, value: Any) -> None:
        names = to_text_list(value)
        most = max(self.max_select, 1)
        if len(names) > most:
            raise FieldError(
                "validation_too_many_files",
                f"The maximum allowed files is {most}.",
                {"maxSelect": most},
            )

    def check_upload(self, file: File) -> None:
        if not 1 < len(file.name) <= 150 or file.name[0] == "." or set("/\\\0") & set(file.name):
            raise FieldError("validation_match_invalid", "Must be in a valid format.")
        most = self.max_size or DEFAULT_FILE_SIZE
        if file.size > most:
            shown = file.original_name[:300]
            raise FieldError(
                "validation_file_size_limit",
                f"Failed to upload {shown} - the maximum allowed file size is {most} bytes.",
                {"file": shown, "maxSize": most},
            )
        if self.mime_types and not any(map(file.has_type, self.mime_types)):
            raise FieldError(
                "validation_invalid_mime_type",
                f'"{file.name}" mime type must be one of: {", ".join(self.mime_types)}.',
            )
