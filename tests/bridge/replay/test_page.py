import gzip
import json
import stat

from bridge.cli.parser import dispatch
from tests.paths import DEMO

SECRETS = {
    "API_KEY_PROD={} make": "0b9c2f4e-1d3a-4c5b-8e7f-a1b2c3d4e5f6",
    "curl --user=me:{}": "onlyletters",
    "echo {}": "plainword",
}


def test_the_page_has_no_secret_and_no_control_character_and_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("TYPESAFE_API_KEY", "plainword")
    typed = " ; ".join(form.format(secret) for form, secret in SECRETS.items())
    export = json.loads(gzip.decompress(DEMO.read_bytes()))
    for part in (part for message in export["messages"] for part in message["parts"] if part.get("tool") == "bash"):
        part["state"]["input"]["command"] = f"echo \x1b[2J\u202e ; {typed} ; echo {part['id']}"
    session, page = tmp_path / "a\u202eb.json", tmp_path / "page.html"
    session.write_text(json.dumps(export))
    assert dispatch(["replay", str(session), "--html", str(page), "--judge", "local"]) == 0
    text = page.read_text()
    assert r"echo \x1b[2J\u202e" in text and r"a\u202eb.json" in text and "[masked]" in text
    assert [each for each in [*SECRETS.values(), "\x1b", "\u202e"] if each in text] == []
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
