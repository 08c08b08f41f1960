"""Finds secrets by what they look like, wherever they stand.

Every pattern starts at a fixed word or at the start of a run of characters, and so takes linear time.
"""

import re
from collections.abc import Iterator

from jev_transform.privacy.positions import Span

_PREFIXES = (
    r"[spr]k[-_]|gh[pousr]_|github_pat_|gl(?:pat|dt|ft|rt|cbt|imt|ptt|oas|soat|agent)-|GR1348941|xox[a-z]-|xapp-"
    r"|hf_|npm_(?!config_|package_)|pypi-|sq0[a-z]{3}-|whsec_|shp(?:at|ss|ca)_|do[opr]_v1_|lin_api_|gsk_|xai-|sbp_"
    r"|AKIA|ASIA|ABIA|ACCA|AKC|AIza|AGE-SECRET-KEY-"
)
_KNOWN = [
    re.compile(pattern)
    for pattern in (
        r"(?s)BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-*+(.*?)(?:-{4,5} ?END |\Z)",
        r"(?s)PuTTY-User-Key-File-\d:(.*?)(?:Private-MAC|\Z)",
        rf"(?<![^\W_])((?:{_PREFIXES})[\w-]{{12,}}+)",
        r"(?<![\w-])((?:eyJ|SG\.|ya29\.|hv[sb]\.)[\w.=-]{20,}+)",
        r"(?<!\d)(\d{8,10}:[\w-]{35})(?![\w-])",  # Telegram
        r"(?<![\w-])([MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,}+)",  # Discord
        r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]++)",
    )
]
_WORD = re.compile(r"[A-Za-z0-9+]{16,}+")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{24,}+")
_NUMBER = re.compile(r"\d++")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]++|[A-Z]++(?![a-z])|[A-Z]|\d++")
_LONGEST_RANDOM_SYLLABLE = 2.5
"""Random letters and digits change case or kind about every two characters. Names and paths do so every four."""


def secrets_by_shape(text: str) -> Iterator[Span]:
    yield from (match.span(1) for pattern in _KNOWN for match in pattern.finditer(text))
    yield from (match.span() for match in _WORD.finditer(text) if _has_digits_throughout(match[0]))
    yield from (match.span() for match in _BASE64.finditer(text) if _has_no_words(match[0]))


def _has_digits_throughout(word: str) -> bool:
    """An identifier has one or two numbers at most."""
    numbers = _NUMBER.findall(word)
    digits = sum(map(len, numbers))
    return len(numbers) >= 3 or (len(word) >= 24 and digits >= 4) or (len(word) >= 60 and digits > 0)


def _has_no_words(run: str) -> bool:
    """Base64 is broken up by slashes and dashes, as a path is. Only its mix of cases gives it away."""
    syllables = _SYLLABLE.findall(run)
    length = sum(map(len, syllables))
    mixed = length / 5 <= sum(map(str.isupper, run)) <= length * 4 / 5 and run != run.upper()
    return length >= 20 and mixed and length <= _LONGEST_RANDOM_SYLLABLE * len(syllables)
