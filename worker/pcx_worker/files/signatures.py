"""Formats that the `filetype` library misses, or takes for their container."""

import re

_OLE = rb"\xd0\xcf\x11\xe0.*"
_ZIP = rb"PK\x03\x04.{26}"
_BRAND = rb".{4}ftyp"
_XML_ROOT = rb"<\?xml[^<]*(<[?!][^<]*)*<"


def _stream(name: str) -> bytes:
    """An entry in the directory of an older Office file."""
    return _OLE + re.escape(f"{name}\0".encode("utf-16-le"))


# The first pattern that matches at the start of a file gives its media type and extension.
BINARY = (
    (_BRAND + rb"3g2", "video/3gpp2", ".3g2"),
    (_BRAND + rb"3g", "video/3gpp", ".3gp"),
    (_BRAND + rb"avi[fs]", "image/avif", ".avif"),
    (_BRAND + rb"hei[cx]", "image/heic", ".heic"),
    (_BRAND + rb"(mif1|hei[ms])", "image/heif", ".heif"),
    (_BRAND + rb"M4A ", "audio/x-m4a", ".m4a"),
    (_BRAND + rb"(M4[BP] |F4[AB] )", "audio/mp4", ".mp4"),
    (_BRAND + rb"(iso[m2-9]|mp4[12]|avc1|dash|mmp4)", "video/mp4", ".mp4"),
    (rb"OggS.{24}\x80theora", "video/ogg", ".ogv"),
    (rb"\xff\x0a|\0\0\0\x0cJXL ", "image/jxl", ".jxl"),
    (rb"glTF[\x01\x02]\0\0\0", "model/gltf-binary", ".glb"),
    (rb"OTTO\0", "font/otf", ".otf"),
    (rb"wOFF", "font/woff", ".woff"),
    (rb"wOF2", "font/woff2", ".woff2"),
    (_stream("WordDocument"), "application/msword", ".doc"),
    (_stream("PowerPoint Document"), "application/vnd.ms-powerpoint", ".ppt"),
    (_ZIP + rb"doc\.kml", "application/vnd.google-earth.kmz", ".kmz"),
)
# These see the text in lower case, without the space before it.
TEXT = (
    (rb"begin:vcalendar", "text/calendar", ".ics"),
    (rb"begin:vcard", "text/vcard", ".vcf"),
    (rb"webvtt", "text/vtt", ".vtt"),
    (rb"1\r?\n[0-9:,]{12} --> [0-9:,]{12}", "application/x-subrip", ".srt"),
    (_XML_ROOT + rb"gpx\s", "application/gpx+xml", ".gpx"),
    (_XML_ROOT + rb"kml\s", "application/vnd.google-earth.kml+xml", ".kml"),
    (_XML_ROOT + rb"rss\s", "application/rss+xml", ".rss"),
    (_XML_ROOT + rb"feed\s", "application/atom+xml", ".atom"),
    (rb"<\?xml", "text/xml; charset=utf-8", ".xml"),
    (
        rb'\{\s*"type"\s*:\s*"((multi)?(point|linestring|polygon)|feature(collection)?)"',
        "application/geo+json",
        ".geojson",
    ),
    (rb"\xff\xfe", "text/plain; charset=utf-16le", ".txt"),
    (rb"\xfe\xff", "text/plain; charset=utf-16be", ".txt"),
    (
        rb"((from|to|subject|date|received|return-path|delivered-to): [^\n]*\n){2}",
        "message/rfc822",
        ".eml",
    ),
)


def first_match(table: tuple[tuple[bytes, str, str], ...], head: bytes) -> tuple[str, str] | None:
    for pattern, media_type, extension in table:
        if re.match(pattern, head, re.DOTALL):
            return media_type, extension
    return None
