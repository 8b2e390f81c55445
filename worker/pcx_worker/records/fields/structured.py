"""Fields whose column holds JSON."""

import json
from typing import Any

from pcx_worker.errors import FieldError
from pcx_worker.records.fields.base import Field, blank
from pcx_worker.values.convert import to_number, to_text
from pcx_worker.values.wire import decode_json, encode_stored

DEFAULT_JSON_SIZE = 1024 * 1024


class JSONField(Field, kw_only=True, tag="json"):
    """A field that holds any JSON value."""

    type = "json"

    max_size: int = 0

    @property
    def column_type(self) -> str:
        return "JSON DEFAULT NULL"

    @property
    def body_allowance(self) -> int:
        return self.max_size or DEFAULT_JSON_SIZE

    def coerce(self, raw: Any) -> str | None:
        """A string that is itself JSON is taken as that JSON, because forms can send only text."""
        if isinstance(raw, bytes):
            raw = to_text(raw)
        if isinstance(raw, str) and not raw[:1].isspace():
            try:
                value = decode_json(raw)
            except ValueError:
                return encode_stored(raw)
            # Of a repeated key SQLite reads the first value, and `@request.body` the last.
            return encode_stored(value) if _repeats_a_key(raw) else raw
        return None if raw is None else encode_stored(raw)

    def read(self, column: Any) -> Any:
        if not isinstance(column, str | bytes):
            return column
        try:
            return decode_json(column)
        except ValueError:
            return to_text(column)

    def validate(self, column: Any) -> None:
        text = to_text(column)
        if len(text.encode()) > self.body_allowance:
            raise FieldError(
                "validation_json_size_limit",
                f"The maximum allowed JSON size is {self.body_allowance} bytes.",
                {"maxSize": self.body_allowance},
            )
        if self.required and text.strip() in ("", "null", '""', "[]", "{}"):
            raise blank()


class GeoPointField(Field, kw_only=True, tag="geoPoint"):
    """A field that holds a point as `{"lon": ..., "lat": ...}`."""

    type = "geoPoint"

    @property
    def column_type(self) -> str:
        return """JSON DEFAULT '{"lon":0,"lat":0}' NOT NULL"""

    def coerce(self, raw: Any) -> str:
        point = self.read(raw)
        return f'{{"lon":{encode_stored(point["lon"])},"lat":{encode_stored(point["lat"])}}}'

    def read(self, column: Any) -> dict[str, float]:
        if isinstance(column, str | bytes):
            try:
                column = decode_json(column)
            except ValueError:
                column = None
        point = column if isinstance(column, dict) else {}
        return {
            axis: to_number(point[axis]) if type(point.get(axis)) in (int, float) else 0
            for axis in ("lon", "lat")
        }

    def check(self, value: dict[str, float]) -> None:
        if self.required and not any(value.values()):
            raise blank()
        if not -90 <= value["lat"] <= 90:
            raise FieldError(
                "validation_invalid_latitude", "Latitude must be between -90 and 90 degrees."
            )
        if not -180 <= value["lon"] <= 180:
            raise FieldError(
                "validation_invalid_longitude", "Longitude must be between -180 and 180 degrees."
            )


def _repeats_a_key(text: str) -> bool:
    repeats = []

    def note(pairs: list[tuple[str, object]]) -> None:
        repeats.append(len(dict(pairs)) < len(pairs))

    json.loads(text, object_pairs_hook=note, parse_int=len)
    return any(repeats)
