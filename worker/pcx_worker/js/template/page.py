"""The page that a template writes. Only the template's own text moves it from state to state."""

import html
import re
from collections.abc import Callable
from typing import Any

from pcx_worker.js.engine.errors import UnsupportedError
from pcx_worker.js.engine.host import names
from pcx_worker.js.template.embedded import REFUSED, Plain, Script, Style, Url, text_of
from pcx_worker.js.template.values import HTML_ESCAPES, Html

_ESCAPES = HTML_ESCAPES | {ord("+"): "&#43;"}
_UNQUOTED_ESCAPES = _ESCAPES | {code: f"&#{code};" for code in b"\t\n\v\f\r =`"} | {0: "&#xfffd;"}
_SPACE = " \t\n\f\r"
_OPENING = re.compile(r"<!--|<(/?)([A-Za-z](?:[:-]?[A-Za-z0-9])*)")
_STRAY_BRACKET = re.compile(r"<(?!!doctype)", re.IGNORECASE)
_TAG = re.compile(r"""<!--.*?-->|</?[A-Za-z](?>"[^"]*"|'[^']*'|[^"'>])*+>""", re.DOTALL)
_URL_ATTRIBUTES = names(
    "action archive background cite classid codebase data formaction href icon longdesc manifest "
    "poster profile usemap xmlns"
)
# A value cannot name these, since they change how the page or its other attributes are read.
_GUARDED_ATTRIBUTES = names(
    "async challenge charset content crossorigin defer enctype form formenctype formmethod "
    "formnovalidate keytype language method novalidate pattern rel sandbox srcdoc type value"
)
_SCRIPT_TYPE = re.compile(r"\s*(?:module|.*(?:(?:java|ecma|j|live)script|[/+]json).*)?\s*", re.I)


class Page:
    def __init__(self) -> None:
        self._parts: list[str] = []
        self._state: Callable[[str], str] = self._text
        """Reads the start of some markup, and returns the rest."""
        self._element = self._attribute = self._quote = ""
        self._language = Plain()

    def write_markup(self, markup: str) -> None:
        while markup:
            markup = self._state(markup)

    def write_value(self, value: Any) -> None:
        if self._state == self._before_value:
            self._begin_value("")
        self._parts.append(self._escaped(value))

    def finish(self) -> str:
        if self._state != self._text:
            raise ValueError("ends in a non-text context")
        return "".join(self._parts)

    def _escaped(self, value: Any) -> str:
        if self._state == self._comment:
            return ""
        if self._state == self._text:
            return value if isinstance(value, Html) else text_of(value).translate(_ESCAPES)
        if self._state in (self._tag, self._name, self._after_name):
            return self._attribute_name(text_of(value).lower())
        is_plain = type(self._language) is Plain
        if self._state == self._content:
            return _entities(value, _ESCAPES) if is_plain else self._language.escape(value)
        if self._attribute == "srcset":
            raise UnsupportedError("a template's value in srcset")
        if not is_plain:
            value = self._language.escape(value)
        elif isinstance(value, Html):
            value = Html(_TAG.sub("", value))
        if self._quote:
            return _entities(value, _ESCAPES)
        return _entities(value, _UNQUOTED_ESCAPES) or REFUSED

    def _attribute_name(self, name: str) -> str:
        is_safe = (
            re.fullmatch("[a-z0-9]+", name)
            and name not in _GUARDED_ATTRIBUTES
            and type(_language_of(name)) is Plain
        )
        if self._state != self._name:
            self._state, self._attribute = self._name, ""
        return name if is_safe else REFUSED

    def _copy(self, markup: str, length: int) -> str:
        self._parts.append(markup[:length])
        return markup[length:]

    def _text(self, markup: str) -> str:
        found = _OPENING.search(markup)
        self._parts.append(_STRAY_BRACKET.sub("&lt;", markup[: found.start() if found else None]))
        if not found:
            return ""
        if found[2]:
            self._parts.append(found[0])
            self._state, self._element = self._tag, "" if found[1] else found[2].lower()
        else:
            self._state = self._comment
        return markup[found.end() :]

    def _comment(self, markup: str) -> str:
        _, end, rest = markup.partition("-->")
        if end:
            self._state = self._text
        return rest

    def _tag(self, markup: str) -> str:
        if markup[0] == ">":
            self._language = {"script": Script, "style": Style}.get(self._element, Plain)()
            is_special = self._element in ("script", "style", "textarea", "title")
            self._state = self._content if is_special else self._text
        elif markup[0] == "=":
            raise ValueError(f"expected an attribute's name, but got {markup[:20]!r}")
        elif markup[0] not in _SPACE:
            self._state, self._attribute = self._name, ""
            return markup
        return self._copy(markup, 1)

    def _name(self, markup: str) -> str:
        name = re.split(f"[{_SPACE}=>]", markup, maxsplit=1)[0]
        if re.search("[\"'<]", name):
            raise ValueError(f"a quote or a bracket is in the attribute name {name[:20]!r}")
        self._attribute += name.lower()
        if name != markup:
            self._state = self._after_name
        return self._copy(markup, len(name))

    def _after_name(self, markup: str) -> str:
        if markup[0] == "=":
            self._state = self._before_value
        elif markup[0] not in _SPACE:
            self._state = self._tag
            return markup
        return self._copy(markup, 1)

    def _before_value(self, markup: str) -> str:
        if markup[0] in _SPACE:
            return self._copy(markup, 1)
        self._begin_value(markup[0] if markup[0] in "\"'" else "")
        return self._copy(markup, len(self._quote))

    def _begin_value(self, quote: str) -> None:
        self._state, self._quote = self._value, quote
        self._language = _language_of(self._attribute)

    def _value(self, markup: str) -> str:
        value = re.split(self._quote or f"[{_SPACE}>]", markup, maxsplit=1)[0]
        self._language.read(html.unescape(value))
        if value == markup:
            return self._copy(markup, len(value))
        self._state = self._tag
        is_type = (self._element, self._attribute) == ("script", "type")
        if is_type and not _SCRIPT_TYPE.fullmatch(value):
            self._element = ""
        return self._copy(markup, len(value + self._quote))

    def _content(self, markup: str) -> str:
        """Reads the inside of an element in which only its own end tag is a tag."""
        end = re.search(f"</{self._element}[{_SPACE}/>]", markup, re.IGNORECASE)
        content = markup[: end.start() if end else None]
        is_plain = type(self._language) is Plain
        self._parts.append(
            _STRAY_BRACKET.sub("&lt;", content) if is_plain else self._language.read(content)
        )
        if end:
            self._state = self._text
        return markup[len(content) :]


def _language_of(attribute: str) -> Plain:
    name = attribute.removeprefix("data-").rpartition(":")[2]
    if name.startswith("on") or name == "style":
        return Style() if name == "style" else Script()
    is_url = re.search("src(?!doc|lang)|uri|url", name) or attribute.startswith("xmlns:")
    return Url() if is_url or name in _URL_ATTRIBUTES else Plain()


def _entities(value: Any, escapes: dict[int, str]) -> str:
    """Escapes a value's text. The entities of markup stay as they are."""
    return text_of(value).translate(
        escapes | {ord("&"): "&"} if isinstance(value, Html) else escapes
    )
