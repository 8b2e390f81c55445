"""Splits text of any language into words, and folds and stems them.

FTS5 sees only the result, through its built-in `ascii` tokenizer. So a database with an index needs
no code of ours to be opened, checked or written.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import groupby

STEM_MARK = "·"
"""Starts each stem in the index. No word has it, so stems and words never meet."""
MAX_WORD_LENGTH = 200
_REMEMBERED_CHUNKS = 100_000

# In these scripts a space does not end each word, so every character is indexed by itself, and a
# query matches them in a row. Korean has spaces, but joins its particles to the word.
_SYLLABIC = (
    "\u1100-\u115f\u3005-\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u3105-\u318e"
    "\u31f0-\u31ff\u3400-\u4dbf\u4e00-\u9fff\ua000-\ua48c\uac00-\ud7a3\uf900-\ufaff\uff66-\uff9d"
    "\U00020000-\U0003ffff"
)
# The letters of Thai, Lao, Myanmar and Khmer.
_ALPHABETIC = "\u0e01-\u0e2e\u0e30\u0e32\u0e33\u0e40-\u0e46\u0e81-\u0eb0\u0eb2\u0eb3\u0ebd-\u0ec6"
_ALPHABETIC += "\u1000-\u102a\u1780-\u17b3"
_UNSPACED = _SYLLABIC + _ALPHABETIC
# Soft hyphen, joiners and word joiner; then Hangul's loose vowels and finals, and kana's voicing.
_INVISIBLE = "\u00ad\u200c\u200d\u2060"
_ATTACHED = _INVISIBLE + "\u1160-\u11ff\uff9e\uff9f"
_ASCII_WORD = "[0-9A-Za-z]++"

# Marks that writers leave out at will: accents, Hebrew and Arabic vowels, the Arabic tatweel, the
# nukta and variation selectors. Other marks, such as Devanagari's vowels, tell words apart.
_OPTIONAL = re.compile(
    "[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\u0591-\u05c7\u0610-\u061a\u0640"
    f"\u064b-\u065f\u0670\u06d6-\u06ed\u093c\ufe00-\ufe2f\U000e0100-\U000e01ef{_INVISIBLE}]"
)
# Letters that Unicode does not decompose, as a keyboard without them spells them.
_PLAIN_LETTERS = str.maketrans(
    dict(zip("łøđðħıŧŋəƒٱىیکة", "loddhitnefاييكه", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"}
)
_SEPARATOR = re.compile(rf"[^0-9a-z\x80-\U0010ffff]|{STEM_MARK}")


@cache
def version() -> str:
    """The same text can give other terms under another version."""
    import Stemmer

    return f"unicode {unicodedata.unidata_version}, stemmer {Stemmer.version()}"


def languages() -> list[str]:
    import Stemmer

    return [*Stemmer.algorithms(), "none"]


def word_pattern(text: str) -> str:
    """The regular expression for one word. ASCII text gets a quicker one, to the same effect."""
    return _ASCII_WORD if text.isascii() else _any_word()


def gap_pattern(text: str) -> str:
    """The regular expression for all that lies before a word."""
    return "[^0-9A-Za-z]*+" if text.isascii() else r"[\W_]*+"


def split(text: str) -> list[str]:
    return re.findall(word_pattern(text), text)


def fold(word: str) -> str:
    """The word without its case, its optional marks and its typographic form. Never empty."""
    word = word[:MAX_WORD_LENGTH]
    if word.isascii():
        return word.lower()
    bare = bare_letters(word)
    digits = (str(unicodedata.decimal(each, each)) for each in _SEPARATOR.sub("", bare))
    return unicodedata.normalize("NFC", "".join(digits)) or "\ufffd"


def bare_letters(text: str) -> str:
    """The text decomposed, without its case and its optional marks."""
    loose = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    # Cyrillic short i is a letter of its own, not an accented one.
    return _OPTIONAL.sub("", loose.replace("и\u0306", "й")).translate(_PLAIN_LETTERS)


def runs(words: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Groups neighbours by how many of them make a typical word: 1, or more in unspaced scripts."""
    for length, group in groupby(words, _typical_length):
        yield length, list(group)


class Analyzer:
    """Turns text into the terms of an index. One thread at a time may use it."""

    def __init__(self, language: str) -> None:
        import Stemmer

        self._stemmer = None if language == "none" else Stemmer.Stemmer(language, 0)
        self._words: dict[str, str] = {}
        self._stems: dict[str, str] = {}

    def stem(self, word: str) -> str:
        # Snowball's rules need the accents, so folding comes after.
        word = word[:MAX_WORD_LENGTH]
        if not word.isascii():
            word = re.sub(f"[{_INVISIBLE}]", "", unicodedata.normalize("NFKC", word))
        stem = self._stemmer and self._stemmer.stemWord(word.lower())
        return STEM_MARK + fold(stem or word)

    def terms(self, text: str) -> tuple[str, str]:
        """The text's folded words, and its stems. Each has one term for every word."""
        chunks, words, stems = text.split(), self._words, self._stems
        if len(words) > _REMEMBERED_CHUNKS:
            words.clear()
            stems.clear()
        for chunk in set(chunks).difference(words):
            found = split(chunk)
            words[chunk] = " ".join(map(fold, found))
            stems[chunk] = " ".join(map(self.stem, found))
        return " ".join(map(words.__getitem__, chunks)), " ".join(map(stems.__getitem__, chunks))


def _typical_length(word: str) -> int:
    if word.isascii():
        return 1
    if re.match(f"[{_SYLLABIC}]", word):
        return 2
    return 3 if re.match(f"[{_ALPHABETIC}]", word) else 1


@cache
def _any_word() -> str:
    # `re` has no class for marks. Past the second plane, only variation selectors are marks.
    codes = [code for code in range(0x300, 0x20000) if unicodedata.category(chr(code))[0] == "M"]
    ranges = ([code for _, code in run] for _, run in groupby(enumerate(codes), _offset))
    marks = "".join(f"{chr(run[0])}-{chr(run[-1])}" for run in ranges)
    mark = f"[{marks}\U000e0100-\U000e01ef{_ATTACHED}]"
    letter = rf"[^\W_{_UNSPACED}]"
    # The lookahead spares most words the long list of marks.
    marked = rf"(?=[^\x00-\x7f]){mark}++"
    plain = rf"{_ASCII_WORD}(?![^\x00-\x7f])"
    return rf"(?:{plain}|{letter}++(?>{marked}{letter}*+)*+|[^\W_](?>{marked})?+)"


def _offset(numbered: tuple[int, int]) -> int:
    return numbered[1] - numbered[0]
