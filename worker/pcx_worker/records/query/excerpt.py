"""The `:excerpt` modifier: the start of an HTML value, as plain text."""

import re
from html.parser import HTMLParser

_SPACES = re.compile(r"[ \t\n\f\r]+")
_INLINE = frozenset({
    "a", "abbr", "acronym", "b", "bdo", "big", "br", "cite", "code", "em", "i", "label", "q",
    "small", "span", "strike", "strong", "sub", "sup", "time",
})  # fmt: skip
_SKIPPED_WITH_CONTENT = frozenset({
    "applet", "button", "dialog", "form", "head", "iframe", "object", "option", "picture", "script",
    "select", "style", "svg", "template", "textarea", "title",
})  # fmt: skip
_SKIPPED_ALONE = frozenset({"embed", "img", "input"})
_CHUNK = 4096


class _TextCollector(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.text = ""
        self._skipping: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in _SKIPPED_WITH_CONTENT:
            self._skipping.append(tag)
        else:
            self._boundary(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag in self._skipping:
            while self._skipping.pop() != tag:
                continue
        elif tag not in _SKIPPED_WITH_CONTENT:
            self._boundary(tag)

    def handle_data(self, data: str) -> None:
        if not self._skipping:
            data = _SPACES.sub(" ", data)
            self.text += data.lstrip(" ") if self.text.endswith(" ") else data

    def _boundary(self, tag: str) -> None:
        if tag not in _INLINE and tag not in _SKIPPED_ALONE:
            self.handle_data(" ")


def excerpt(markup: str, length: int, *, ellipsis: bool) -> str:
    collector = _TextCollector()
    # Python's parser asserts on a `<![` that opens no known section; HTML reads it as a comment.
    markup = markup.replace("<![", "<!-[")
    for start in range(0, len(markup), _CHUNK):
        collector.feed(markup[start : start + _CHUNK])
        if len(collector.text.strip()) > length:
            break
    else:
        collector.close()
    text = collector.text.strip()
    if len(text) <= length:
        return text
    return text[:length].strip() + ("..." if ellipsis else "")
