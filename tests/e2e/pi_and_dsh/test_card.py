"""DeepSeek Harness's settings card, drawn and used in a real browser, on a page of our own."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from bridge.hosts.dsh.settings import ENDPOINT, PRIVACY, SHIMS_OWN, TABLE
from tests.paths import PROGRAMS, ROOT

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
SCRIPTS = (
    PROGRAMS / "react/umd/react.development.js",
    PROGRAMS / "react-dom/umd/react-dom.development.js",
    ROOT / "tests/e2e/pi_and_dsh/card_page.js",
    ROOT / "plugin_shim/dsh/card.js",
)
KEY_FIELD = "Variable that holds the key"


@pytest.fixture
def open_card():
    """Gives a function that draws the card for a config. Any error or warning in the page fails the test."""
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    assert program, "Chromium is not installed: run `make test`"
    problems = []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:

        def open_with(config):
            page = browser.new_page()
            page.on("pageerror", problems.append)
            page.on("console", lambda line: line.type in ("error", "warning") and problems.append(line.text))
            page.set_content('<body style="font-family: sans-serif"><main></main></body>')
            page.evaluate("config => { window.config = config }", config)
            for script in SCRIPTS:
                page.add_script_tag(path=script)
            return page

        yield open_with
    assert not problems


def enter(page, label, text):
    page.get_by_role("textbox", name=label).fill(text)
    page.keyboard.press("Enter")


def saved(page):
    return [(".".join(each["path"]), each.get("value", "unset")) for each in page.evaluate("window.saved.splice(0)")]


def test_a_user_changes_and_resets_settings_and_never_sees_a_key(open_card):
    page = open_card({"jev": {"retries": 0}, "decision": {"custom": {"apiKeyEnv": "sk-pasted-by-mistake"}}})
    expect(page.get_by_text("Cuts old tool output")).to_be_visible()
    names = set(page.locator("input, select").evaluate_all("controls => controls.map(({ name }) => name)"))
    every = {*TABLE, *PRIVACY, *SHIMS_OWN, *(f"decision.typesafe.{field}" for field in ENDPOINT)}
    assert names == {name for name in every if not name.startswith("jev.")} ^ {"jev.retries", "decision.retries"}

    page.get_by_role("combobox", name="Your words").select_option(label="No")
    enter(page, "Tools and paths", "<b>docs</b>/**, github_*")
    enter(page, "Newest messages", "4")
    enter(page, "Retries", "1")
    page.get_by_role("button", name="Reset: Newest messages").click()
    expect(page.get_by_role("textbox", name="Newest messages")).to_have_value("")
    expect(page.get_by_role("button", name="Reset: Newest messages")).to_have_count(0)
    assert saved(page) == [
        ("privacy.includeUserText", False),
        ("protect", ["<b>docs</b>/**", "github_*"]),
        ("preserve.recentMessages", 4),
        ("jev.retries", 1),
        ("preserve.recentMessages", "unset"),
    ]

    page.get_by_role("combobox", name="Provider").select_option(label="custom")
    expect(page.get_by_role("textbox", name=KEY_FIELD)).to_have_value("(hidden)")
    for label, text in (
        (KEY_FIELD, "sk-typed"),
        ("Address of custom", "http://example.com"),
        ("Requests at once", "0"),
    ):
        enter(page, label, text)
    expect(page.get_by_role("alert")).to_contain_text(["Enter an https", "never the key itself", "1 or more"])
    assert "sk-" not in page.locator("main").inner_html()
    enter(page, KEY_FIELD, "WORK_KEY")
    assert saved(page) == [("decision.provider", "custom"), ("decision.custom.apiKeyEnv", "WORK_KEY")]

    page.evaluate("window.refuses = true")
    page.get_by_role("combobox", name="Strength").select_option(label="strong")
    expect(page.get_by_text("did not save this value")).to_be_visible()
    expect(page.get_by_role("combobox", name="Strength")).to_have_value("")
