"""Turns text into the words that the full-text index holds, alike for any case, accent, escape or script."""

import re
import unicodedata

SHORTEST_PART = 3
LONGEST_WORD = 64
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")
_ACCENT = re.compile("[\u0300-\u036f]")
_WORD = re.compile(r"\w+")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
# Thai, Lao, Myanmar, Khmer, Japanese, Chinese and Korean, where spaces do not mark off the words that people look for.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002ffff]+"
)


def folded(text: str) -> str:
    """Returns the text in the one spelling in which it is compared."""
    return _plain(text).casefold().replace("\u0131", "i")


def words_asked(query: str) -> list[str]:
    return list(dict.fromkeys(_words(folded(query), with_last=False)))


def words_held(text: str) -> set[str]:
    """Returns the text's words, and the parts of those that are in snake or camel case."""
    plain = _plain(text)
    words = set(_words(plain, with_last=True))
    # A backslash and a letter may be an escape, or part of a Windows path.
    words.update(_WORD.findall(text) if "\\" in text else ())
    compound = " ".join([word for word in words if not (word.isalpha() and word.islower())])
    words.update(part for part in _PART.findall(compound) if len(part) >= SHORTEST_PART)
    return set(" ".join([word[:LONGEST_WORD] for word in words]).casefold().replace("\u0131", "i").split())


def _plain(text: str) -> str:
    if "\\" in text:
        text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)) if match[1] and match[1] > "001f" else " ", text)
    if text.isascii():
        return text
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))


def _words(text: str, *, with_last: bool) -> list[str]:
    """Text with no spaces is taken in pairs of characters. Its last one is held alone too, so that it can be found."""
    if text.isascii():
        return _WORD.findall(text)
    runs = _UNSPACED.findall(text)
    pairs = [run[at : at + 2] for run in runs for at in range(max(1, len(run) - (not with_last)))]
    return _WORD.findall(_UNSPACED.sub(" ", text)) + pairs
