import re

import pytest

from bridge.cli.parser import COMMANDS
from jev_transform.config.settings import KEY_VARIABLES, VARIABLES, Settings, parse_settings
from tests.paths import ROOT

MANUAL = "".join((ROOT / "docs" / name).read_text() for name in ("settings.md", "commands.md"))


def test_the_manual_lists_every_setting_with_its_default_and_every_command():
    rows = dict(re.findall(r"^\| `([A-Z_]+)` \|([^|]*)\|", MANUAL, re.MULTILINE))
    assert rows.keys() == {*VARIABLES, *KEY_VARIABLES, "JEV_WORKER"}
    for variable, field in VARIABLES.items():
        default = getattr(Settings(), field)
        spelt = "" if default is None else str(int(default) if isinstance(default, bool) else default)
        assert rows[variable].strip(" `") == spelt, variable
    assert set(re.findall(r"^\| `([a-z]+)\b", MANUAL, re.MULTILINE)) >= {*COMMANDS, "worker"}


def test_an_empty_value_is_unset():
    assert parse_settings(dict.fromkeys([*VARIABLES, *KEY_VARIABLES], " ")) == (Settings(), [])


@pytest.mark.parametrize(
    ("variable", "text", "value"),
    [
        *(("JEV_SHAPE", word, True) for word in ("1", "true", " Yes ", "ON")),
        *(("JEV_STATE_INCLUDE_TEXT", word, False) for word in ("0", "False", "no", "off")),
        ("JEV_MODE", " Eager\r", "eager"),
        ("JEV_KEEP_THRESHOLD", "1", 1),
        ("JEV_KEEP_THRESHOLD", ".3", 0.3),
        ("JEV_PRESERVE_RECENT", "0", 0),
        ("JEV_MODEL", " Jev-Large ", "Jev-Large"),
    ],
)
def test_case_spaces_and_words_for_switches_are_forgiven(variable, text, value):
    settings, complaints = parse_settings({variable: text})
    assert (getattr(settings, VARIABLES[variable]), complaints) == (value, [])


@pytest.mark.parametrize(
    ("variable", "text", "accepted"),
    [
        ("JEV_MODE", "carefull", "careful, room or eager; using careful"),
        ("JEV_SHAPE", "2", "1 or 0; using 0"),
        *(("JEV_KEEP_THRESHOLD", text, "a number from 0 to 1; using 0.5") for text in ("50", "nan", "0,5", "-1")),
        *(("JEV_COMPACTION_THRESHOLD", text, "0 or more; using 15000") for text in ("15k", "15,000", "1.5", "-1")),
        ("JEV_MAX_CONCURRENT", "0", "1 or more; using 4"),
        ("JEV_TIMEOUT_MS", "9" * 5000, "1 or more; using 10000"),
        ("JEV_CONTEXT_LIMIT", "large", "1 or more; using the default"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_value_gives_one_complaint_that_says_what_is_accepted_and_the_default_applies(variable, text, accepted):
    settings, [complaint] = parse_settings({variable: text})
    assert settings == Settings() and complaint.startswith(f"{variable} accepts") and accepted in complaint


def test_a_bad_privacy_switch_means_that_no_text_is_sent():
    settings, [complaint] = parse_settings({"JEV_STATE_INCLUDE_TEXT": "flase"})
    assert not settings.state_include_text and complaint.endswith("using 0.")


def test_printing_the_settings_shows_no_key():
    settings, _ = parse_settings({"JEV_API_KEY": "made-up-key"})
    assert settings.keys and "made-up-key" not in f"{settings} {settings!r}"
