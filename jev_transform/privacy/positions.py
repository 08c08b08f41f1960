"""Finds secrets by where they stand: after a name that says "secret", or where a well-known program takes one.

Each search goes on from the end of the last value, and every look ahead is bounded, so the time is linear.
"""

import re
from collections.abc import Iterator

from jev_transform.privacy.names import HINT, Secrecy, secrecy_of

Span = tuple[int, int]

OPENING_CHARS = 100

_HINT = re.compile(HINT)
_NAME = re.compile(rf"(?<![\w.-])(?=[\w.-]*?(?i:{HINT}))[\w.-]++")
_QUOTE = r"""(?:\\{0,3}["'`])"""

# What may stand between a name and its value.
_LINK = re.compile(
    rf"""
      (?P<assigned>
        {_QUOTE}?[\]*]{{0,2}}[ \t]{{0,40}}
        (?::\ ?[\w.|\[\]&\ ]{{1,30}}?\ (?==))?                # a type, as in `token: str = ...`
        (?:[:?+!]?={{1,3}}>?|:(?!:)\*{{0,2}}|\uff1a|<-)[ \t]{{0,40}}
        (?:(?:[|>]-?)?\r?\n[ \t]{{1,40}}(?![\w-]{{1,40}}:))?  # YAML's value on the next line
      | {_QUOTE}?,?\s{{1,40}}{_QUOTE}?value{_QUOTE}?[:=]\ ?   # `name: TOKEN`, then `value: ...`
      | \ (?:is|was):?\ (?=\S)(?P<prose>)
      )
    | (?P<element>>)(?=[^<\n]{{1,500}}</)
    | (?P<listed>{_QUOTE},\ ?)(?={_QUOTE})
    | (?P<spaced>{_QUOTE}?(?:[ \t]\\\r?\n[ \t]{{0,40}}+|[ \t]{{1,40}}+))(?![-<>|&;=])
    """,
    re.VERBOSE,
)
_QUOTED = r"""
    (?:[$@]|[brf](?=["']))?
    (?: \"\"\"(?s:.*?)(?:\"\"\"|\Z) | '''(?s:.*?)(?:'''|\Z)
      | \\{1,3}"[^"\n]*+"? | \\{1,3}'[^'\n]*+'?
      | "(?:\\.|[^"\n])*+"? | '(?:\\.|[^'\n])*+'? | `[^`\n]*+`? | [\u201c\u2018][^\u2018\u2019\u201c\u201d\n]*+.? )
"""
# A comma, semicolon or ampersand ends a bare value only if a space or another name follows it.
_BARE = r"""(?:\\\ |[^\s"'`&,;]|[&,;](?![\s"'`&]|\Z|[\w.-]{1,40}=))++"""
# A shell joins quoted pieces that touch.
_JOINED = rf"""(?=["'][^\s,;:)\]}}]){_QUOTED}|(?<=["'])\w++"""
_VALUE = re.compile(rf"(?:{_QUOTED}|{_BARE})(?:{_JOINED})*+", re.VERBOSE)
_LIST = re.compile(rf"\[\s{{0,40}}(?:{_QUOTED},?\s{{0,40}})++\]?", re.VERBOSE)
_REST_OF_LINE = re.compile(r"[^\n]++")
_REST_OF_HEADER = re.compile(r"""[^\n"']++""")
_REST_OF_ELEMENT = re.compile(r"[^<\n]++")

# What stands where a value would, and is none: a reference to a variable, a type, or a word of a language.
_PLACEHOLDER = r"""(?:
    \$[A-Z_][A-Z0-9_]{0,80} | \$\{[\w.{\ ]{1,80}\}{1,2} | \[masked\] | [{\[(] | \[\] | \{\} | \.\.\.
    | (?i:true|false|null|none|nil|undefined|str|string|int|number|bool|boolean|any|await|new|lambda)
)"""
_NO_VALUE = re.compile(
    rf"""
      (?P<quote>{_QUOTE}){_PLACEHOLDER}?(?P=quote)(?![\w"'])
    | {_PLACEHOLDER}{_QUOTE}(?![\w"'])
    | {_PLACEHOLDER}?[,;)\]}}]{{0,3}}(?:\s|\Z)
    | "?\$\( | (?:process\.env|os\.environ|os\.getenv)\b
    """,
    re.VERBOSE,
)
_CODE = re.compile(r"[A-Za-z_][A-Za-z_.]{0,80}[(\[]|(?:self|this)\.|[({]")
_SETTER = re.compile(r"(?:\b(?:set|setx|setenv|config|ENV|ARG|define|login \S{1,60})(?: -{1,2}\w{1,20}){0,3}) \S*\Z")
_SURE_SETTER = re.compile(r"\b(?:config(?:ure)?[ :]set|login \S{1,60})(?: -{1,2}\w{1,20}){0,3} \Z")
_MIXED = re.compile(r"(?=[^/]*+\Z)(?=\D*+\d)(?=[^A-Za-z]*+[A-Za-z])")
_HEADERS = ("authorization", "cookie")

_ARGUMENT = r"""("[^"\n]*+"?|'[^'\n]*+'?|[^\s-]\S*+)"""
_DASH = r"-(?<![\w-]-)"
"""The first dash of an option."""
_SAME_COMMAND = r"\b[^\n|;&]{0,200}?\s"
_FIXED_PLACES = [
    re.compile(pattern)
    for pattern in (
        r"(?i)\b(?:bearer|basic)[ \t]{1,3}(?!auth)([\w.~+/=-]{12,}+|(?=[a-z]{0,11}[\d=])[\w.~+/=-]{8,}+)",
        r"://([^\s/]{1,300})@",
        r"://[^\s/:@]{0,100}:(?!\d{1,5}/)([^\s@]{1,200}+)@",
        rf"""{_DASH}(?:[A-Za-z]{{0,5}}[uU] ?|-(?:proxy-)?user(?:name)?[ =])[^\s:%"']{{0,100}}+[:%](?!\d+\s|//)"""
        + _ARGUMENT,
        rf"""{_DASH}(?:[A-Za-z]{{0,5}}[uU]|-(?:proxy-)?user)["',= ]{{0,3}}["'][^\s:"']{{0,100}}+:([^"'\n]++)""",
        rf"\b(?:mysql|mysqldump|mysqladmin|mariadb|sshpass|mongosh|mongo|7z|login){_SAME_COMMAND}-p ?{_ARGUMENT}",
        rf"\b(?:sqlcmd|zip|unzip){_SAME_COMMAND}-P ?{_ARGUMENT}",
        rf"\b(?:redis-cli|https?(?= )){_SAME_COMMAND}-a {_ARGUMENT}",
        rf"""{_DASH}(?:u ?|-user[ =])["']?([\w-]{{16,}}+):""",  # Some services take a key as the user's name.
        rf"\bssh-keygen{_SAME_COMMAND}-[NP] {_ARGUMENT}",
        rf"(?:\bvault login|(?:-stdin|--with-token) ?<<<) ?{_ARGUMENT}",
        rf"\bldap[a-z]{{3,6}}{_SAME_COMMAND}-w {_ARGUMENT}",
        rf"\bsecret set{_SAME_COMMAND}(?:-b|--body)[ =]{_ARGUMENT}",
        r"\b(?:echo|printf) ([^|\n]{1,300}+)\|[^|\n]{0,200}?(?:-stdin|--with-token|sudo -S|chpasswd|secret )",
        rf"(?i:\bidentified by) {_ARGUMENT}",
    )
]


def secrets_by_position(text: str) -> Iterator[Span]:
    matches = (match for pattern in _FIXED_PLACES for match in pattern.finditer(text))
    yield from (match.span(1) for match in matches if not _NO_VALUE.match(match[1]))
    if not _HINT.search(text.lower()):  # This is much quicker than the search for names.
        return
    position = 0
    while name := _NAME.search(text, position):
        position = name.end()
        if value := _value_after(name):
            yield value.span()
            position = value.end()


def _value_after(name: re.Match[str]) -> re.Match[str] | None:
    """The secret that follows this name, if there is one."""
    text = name.string
    link = _LINK.match(text, name.end())
    secrecy = secrecy_of(name[0]) if link else Secrecy.NONE
    if not (link and secrecy):
        return None
    if name[0].lower() == "key":  # In a sentence, the word before it is part of the name: "my API key is".
        secrecy = max(secrecy, secrecy_of("_".join([*_before(name).split()[-1:], name[0]])))
    start = link.end()
    if link["element"]:
        opens = secrecy > Secrecy.MAYBE and text[name.start() - 1 : name.start()] == "<"
        return _REST_OF_ELEMENT.match(text, start) if opens else None
    if listed := link["assigned"] and secrecy > Secrecy.MAYBE and _LIST.match(text, start):
        return listed
    is_code = link[0].endswith(" ") or secrecy is Secrecy.MAYBE
    if _NO_VALUE.match(text, start) or (is_code and _CODE.match(text, start)):
        return None
    if link["assigned"] and text[start] not in "\"'`\\":
        if name[0].lower().endswith(_HEADERS):
            return _REST_OF_HEADER.match(text, start)
        if secrecy is Secrecy.PASSWORD and link[0].endswith(" ") and _begins_line(name):
            return _REST_OF_LINE.match(text, start)
    # A value that is no secret is searched for further names. Reading all of it first would take quadratic time.
    opening = _VALUE.match(text, start, start + OPENING_CHARS)
    return _VALUE.match(text, start) if opening and _is_secret(opening[0], name, link, secrecy) else None


def _is_secret(value: str, name: re.Match[str], link: re.Match[str], secrecy: Secrecy) -> bool:
    """The less the name and the link say, the more the value itself must look like a secret."""
    bare = value.strip("\"'`\\.,:)]}*")
    mixed = len(bare) >= 6 and _MIXED.match(bare) is not None
    if secrecy is Secrecy.MAYBE:
        return not link["listed"] and _is_bound(name, link) and (mixed or len(bare) >= 12)
    if link["prose"] is not None:
        return mixed or len(bare) >= 12 or value[0] in "\"'`" or secrecy is Secrecy.PASSWORD
    if _is_bound(name, link):
        return True
    return (mixed and len(bare) >= 8) or (secrecy is Secrecy.PASSWORD and link[0] == " " and value[0] in "\"'")


def _is_bound(name: re.Match[str], link: re.Match[str]) -> bool:
    """Whether the syntax makes what follows this name its value, and not just the next word."""
    if link["assigned"] or name[0].startswith("-"):
        return link["prose"] is None
    if link["listed"]:
        return _before(name).rstrip("\"'`\\").endswith("(")
    # After a word as common as "set", only a name that is no ordinary word counts.
    is_identifier = not name[0].isalpha() or name[0].isupper()
    return (_SETTER if is_identifier else _SURE_SETTER).search(_before(name)) is not None


def _before(name: re.Match[str]) -> str:
    return name.string[max(0, name.start() - OPENING_CHARS) : name.start()]


def _begins_line(name: re.Match[str]) -> bool:
    return not _before(name).rpartition("\n")[2].strip()
