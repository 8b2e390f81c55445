"""What the fuzz tests share: awkward values, and ways to damage a document that is valid.

`pytest --hypothesis-profile long -k test_any_` runs them with many more examples, and a new seed.
"""

import json

from hypothesis import settings
from hypothesis import strategies as st

NOTABLE = [
    *("", " ", "\0", "\ud800", "é" * 80, "x" * 300, "😀", "İ", "²", "a.b.c", "users", "id"),
    *("'", '"', "`", "\\", "%", "%ff", "(", ")", "[", "]", "{", "/", "..", "--", "/*", ";", "\n"),
    *("a@example.com", '"a b"@example.com', "é@é.example.com", f"a@{'x' * 70}.example.com"),
    *("a@b\r\nBcc: c@example.com", "/api/", "*:auth", "@auth", "192.0.2.0/24", "X-Real-IP"),
    *("0001-01-01 00:00:00+23:59", "9999-12-31 23:59:59.999Z", "f" * 18, "9" * 5000, "1e999"),
    *("nan", "[1]", "[" * 2000, "(" * 2000),
    *(0, -1, 1, 0.5, 2**31, 2**53, 2**63 - 1, 2**63, 2**64, -(2**64), 10**400, 1e308),
]
# No generated text is a URL, so none can make the product call another host.
texts = st.text(max_size=20).filter(lambda text: "//" not in text)
scalars = st.one_of(st.sampled_from(NOTABLE), texts, st.none(), st.booleans())
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)
_words = st.sampled_from([each for each in NOTABLE if isinstance(each, str)]) | texts
_NOISE = [b"\xff", b"\0", b"\xef\xbb\xbf", b"\xed\xa0\x80", b"[" * 5000, b"1e999", b"%", b"&", b'"']


def examples(count):
    """Settings for `count` examples, or as many times more as the profile asks for."""
    return settings(max_examples=count * settings.default.max_examples // 100)


@st.composite
def spliced(draw, whole, pieces=_words):
    """Text or bytes in which one short stretch, or the whole end, is replaced."""
    start = draw(st.integers(0, len(whole)))
    end = start + draw(st.sampled_from([0, 0, 1, 3, len(whole)]))
    return whole[:start] + draw(pieces) + whole[end:]


@st.composite
def damaged(draw, document):
    """A copy of `document` in which one or two values are replaced, edited, renamed or removed."""
    document = json.loads(json.dumps(document))
    for _ in range(draw(st.sampled_from([1, 1, 2]))):
        if not (places := list(_places(document))):
            break
        place = st.integers(0, len(places) - 1).map(places.__getitem__)
        node, key = draw(place)
        match draw(st.sampled_from(["notable", "value", "edit", "copy", "rename", "remove"])):
            case "edit" if isinstance(node[key], str):
                node[key] = draw(spliced(node[key]))
            case "copy":
                other, name = draw(place)
                node[key] = json.loads(json.dumps(other[name]))
            case "rename" if isinstance(node, dict):
                node[draw(spliced(key))] = node.pop(key)
            case "remove":
                del node[key]
            case "notable":
                node[key] = draw(st.sampled_from(NOTABLE))
            case _:
                node[key] = draw(values)
    return document


def noisy(content):
    """`content` with some bytes that do not belong in it."""
    return spliced(content, st.sampled_from(_NOISE) | st.binary(max_size=3))


@st.composite
def damaged_json(draw, document):
    """The JSON of a damaged `document`. One in six is no longer valid JSON."""
    content = json.dumps(draw(damaged(document))).encode()
    return draw(noisy(content)) if draw(st.integers(0, 5)) == 5 else content


def _places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])
