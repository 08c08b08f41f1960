"""Hides secret-looking strings. It errs towards hiding: Jev ranks calls well enough without them.

Every pattern starts at a fixed word or at the start of a run, and so takes linear time.
"""

import re
from functools import lru_cache

MASK = "[masked]"

_VALUE = r"""(?:"[^"\n]++"?|'[^'\n]++'?|[^\s"'&,;]++)"""
_SENSITIVE = r"(?:key|token|secret|passw(?:or)?d|passphrase|pwd|pass|credentials?|auth|signature|sig|cookie)"

# Each pattern's first group is the part to keep.
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(?s)(-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----).*?(?:-----END [A-Z ]{0,30}PRIVATE KEY-----|\Z)",
        r"(?i)((?:authorization|cookie)[\"']?\s{0,3}[:=]\s{0,3}[\"']?)[^\n\"']++",
        r"(?i)(\b(?:bearer|basic)\s{1,3})[\w.~+/=-]{8,}+",
        r"(://)[^\s/]{1,300}(?=@)",
        rf"(?i)({_SENSITIVE}(?:[_-]?id)?\\?[\"']?\s{{0,3}}[:=]\s{{0,3}}\\?){_VALUE}",
        rf"(?i)((?<![\w-])--?[\w-]{{0,30}}{_SENSITIVE}\s{{1,3}}){_VALUE}",
        rf"(?i)(\b(?:password|passphrase|secret|token|api key) is:? ){_VALUE}",
        r"(\s(?:-u|--user)\s{1,3}[\"']?[^\s:]{1,100}+:)\S++",
        r"(\b(?:mysql|mysqldump|sshpass|docker login)\b[^\n]{0,200}?\s-p ?)\S++",
        r"()(?<![\w-])(?:[spr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|pypi-|AKIA|ASIA|AIza)[\w-]{12,}+",
        r"()(?<![\w-])eyJ[\w.-]{20,}+",
    )
]
_LONG_RUN = re.compile(r"[A-Za-z0-9+]{16,}+")
_DIGIT_RUN = re.compile(r"\d++")


@lru_cache(maxsize=2048)  # every pass shows Jev the same short pieces again
def masked(text: str, keys: tuple[str, ...] = ()) -> str:
    """`keys` are known secrets, which are hidden whatever they look like."""
    for key in keys:
        text = text.replace(key, MASK)
    for pattern in _PATTERNS:
        text = pattern.sub(rf"\1{MASK}", text)
    return _LONG_RUN.sub(lambda run: MASK if _looks_random(run[0]) else run[0], text)


def _looks_random(word: str) -> bool:
    """Identifiers have words, and a number at most; keys have digits all through."""
    numbers = _DIGIT_RUN.findall(word)
    return len(numbers) >= 3 or (len(word) >= 24 and sum(map(len, numbers)) >= 4) or len(word) >= 60
