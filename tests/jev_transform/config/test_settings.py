import re

import pytest

from bridge.cli.parser import COMMANDS, HIDDEN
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
    assert set(re.findall(r"^\| `([a-z]+)\b", MANUAL, re.MULTILINE)) >= COMMANDS.keys() - HIDDEN


def test_an_empty_value_is_unset():
    assert parse_settings(dict.fromkeys([*VARIABLES, *KEY_VARIABLES], " ")) == (Settings(), [])


@pytest.mark.parametrize(
    ("variable", "text", "value"),
    [
        *(("JEV_SHAPE", word, True) for word in ("1", "true", " Yes ", "ON")),
        *(("JEV_STATE_INCLUDE_TEXT", word, False) for word in ("0", "False", "no", "off")),
        ("JEV_SHAPE", "Jev", "jev"),
        ("JEV_DIAGNOSTICS", "off", False),
        ("JEV_ARCHIVE_MAX_BYTES", "1073741824", 2**30),
        *((name, "36k", 36_000) for name in VARIABLES if re.search("TOKENS|CHARS|BYTES|LIMIT|BUDGET|N_THRESH", name)),
        ("JEV_CONTEXT_LIMIT", "1.5 M", 1_500_000),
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
        ("JEV_SHAPE", "2", "1, 0 or jev; using 0"),
        ("JEV_DIAGNOSTICS", "jev", "1 or 0; using the default"),
        ("JEV_TRIGGER_RATIO", "70", "a number from 0 to 1; using the default"),
        *(("JEV_KEEP_THRESHOLD", text, "a number from 0 to 1; using 0.5") for text in ("50", "nan", "0,5", "-1")),
        *(("JEV_COMPACTION_THRESHOLD", text, "200k; using 15000") for text in ("15kb", "15,000", "1.5", "-1")),
        ("JEV_MAX_CONCURRENT", "0", "1 or more; using 4"),
        ("JEV_TIMEOUT_MS", "9" * 5000, "1 or more; using 10000"),
        ("JEV_CONTEXT_LIMIT", "large", "200k; using the default"),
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


@pytest.mark.parametrize(
    ("values", "withheld"),
    [
        ({"JEV_WITHHOLD": " User, inputs,"}, {"user", "inputs"}),
        ({"JEV_WITHHOLD": "none"}, set()),
        ({"JEV_STATE_INCLUDE_TEXT": "0"}, {"user", "assistant"}),
        ({"JEV_STATE_INCLUDE_TEXT": "0", "JEV_WITHHOLD": "inputs"}, {"user", "assistant", "inputs"}),
    ],
)
def test_both_privacy_settings_add_to_what_is_withheld(values, withheld):
    settings, complaints = parse_settings(values)
    assert (settings.withheld, complaints) == (withheld, [])


@pytest.mark.parametrize("text", ["usr", "user,input", "1", "userinputs", "user;assistant", "none,user"])
def test_a_bad_list_withholds_all_three_kinds(text):
    settings, [complaint] = parse_settings({"JEV_WITHHOLD": text})
    assert settings.withheld == {"user", "assistant", "inputs"} and complaint.endswith("using user,assistant,inputs.")


def test_a_key_pasted_in_place_of_its_variables_name_is_neither_used_nor_shown():
    settings, [complaint] = parse_settings({"JEV_API_KEY_ENV": "sk-made-up"})
    assert settings.api_key_env == "none" and "sk-made-up" not in complaint


def test_the_listed_tools_replace_the_usual_ones_and_an_exclusion_wins():
    settings = Settings(shape=True, shape_tools="run_tests, pwsh", shape_exclude="pwsh")
    assert settings.may_shape("run_tests", by_default=False)
    assert not any(settings.may_shape(tool, by_default=True) for tool in ("bash", "pwsh"))
    assert Settings(shape="jev").may_shape("bash", by_default=True)
    assert not Settings().may_shape("bash", by_default=True)
