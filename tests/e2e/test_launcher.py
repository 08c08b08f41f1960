"""The real Claude Code and Codex, started by their plain commands after `install`."""

import json
import re
import subprocess
from pathlib import Path

import httpx
import pytest

from bridge.install.launchers import VSCODE, launcher_path
from bridge.proxy import claude_code, codex
from bridge.reports import slash
from jev_transform.errors import InputError
from tests.doubles.model import Say
from tests.doubles.provider import results
from tests.e2e.clients import KEY, Claude, Codex, Recorder


@pytest.fixture(params=[Claude, Codex])
def client(request, scratch_home):
    with Recorder() as model:
        yield request.param(scratch_home, model)


def is_cut(body):
    return "[jev:" in "".join(results(body))


@pytest.mark.parametrize("has_login", [False, True], ids=["key", "subscription"])
def test_the_plain_command_is_pruned_and_so_is_a_resumed_session_until_uninstall(client, has_login):
    (start_up := client.home / ".bashrc").write_text("# The user's own.")
    if has_login:
        client.log_in()
    client.install()
    *_, first = client.run("Read the files.", [*client.reads(range(12)), Say("They are read.")])
    client.env["JEV_CONTEXT_LIMIT"] = "200000"
    [resumed] = client.run("Go on.", [Say("Done.")])

    headers = next(each.headers for each in client.model.received if each.body is resumed)
    assert is_cut(first) and results(resumed) == results(first) and "0 new cuts" in client.log
    assert KEY in headers["x-api-key" if client.name == "claude" and not has_login else "authorization"]
    assert not has_login or "oauth" in headers.get("anthropic-beta", "") or "chatgpt-account-id" in headers
    assert "jev-compaction__jev_recall" not in json.dumps(resumed["tools"])

    client.cli("uninstall")
    [uncut] = client.run("Go on.", [Say("Done.")])
    assert not is_cut(uncut) and start_up.read_text() == "# The user's own."


@pytest.mark.parametrize("client", [Claude], indirect=True)
@pytest.mark.parametrize("way", ["from a client", "through a wrapper", "from VS Code"])
def test_a_client_that_another_program_starts_gets_one_proxy_of_its_own(client, way):
    client.install()
    script = [*client.reads(range(12)), Say("They are read.")]
    if way == "from a client":
        script = [Say(calls=[("Bash", {"command": "claude -p 'Read them.' --permission-mode default"})]), *script]
        script.append(Say("Done."))
    elif way == "through a wrapper":
        (wrapper := client.home / "own" / "claude").parent.mkdir()
        wrapper.write_text('#!/bin/sh\nPATH=$(echo "$PATH" | sed "s|$HOME/own:||") exec claude "$@"\n')
        wrapper.chmod(0o755)
        client.env["PATH"] = f"{wrapper.parent}:{client.env['PATH']}"
    else:
        client.cli("install", "claude", "--vscode")
        client.launcher = [launcher_path(VSCODE), client.program()]
    requests = client.run("Go.", script, "--allowedTools", "Bash(claude:*)")

    sessions = json.loads(client.cli("status", "--json"))["sessions"]
    assert sum(each["requests"] for each in sessions) == len(requests) and any(map(is_cut, requests))


@pytest.mark.parametrize("client", [Claude], indirect=True)
def test_if_the_proxy_cannot_start_the_client_runs_with_the_plugin(client):
    client.install()
    (client.home / ".claude/settings.json").write_text("{}")
    client.env["ANTHROPIC_BASE_URL"] = client.model.url.replace("//", "//name:word@")
    [request] = client.run("Hello.", [Say("Hello.")])
    assert "without the proxy" in client.log and "jev-compaction__jev_recall" in json.dumps(request["tools"])


@pytest.mark.parametrize("client", [Codex], indirect=True)
def test_what_stands_on_codexs_command_line_opens_nothing_of_the_conversation(client):
    answers = []

    def try_what_others_can_read(body):
        line = Path(client.home, "command line").read_text()
        url, thread = re.search(r'url="([^"]+)/mcp"', line)[1], client.model.received[-1].headers["thread-id"]
        params = {"_meta": {"threadId": thread}, "arguments": {"query": "plain"}}
        call = {"id": 1, "method": "tools/call", "params": params, "session_id": thread, "query": "plain"}
        for route in ("mcp", "hook", "status-line", "recall", "guard"):
            answers.append(httpx.post(f"{url}/{route}", json=call, trust_env=False).status_code)
        return Say(line)

    (program := client.home / "bin" / "codex").unlink()
    noting = 'echo "$@" > "$HOME/command line"; echo "$JEV_COMPACTION_SECRET" > "$HOME/secret"'
    program.write_text(f'#!/bin/sh\n{noting}\nexec {client.program()} "$@"\n')
    program.chmod(0o755)
    client.run("Read.", [*client.reads(range(1)), try_what_others_can_read])
    secret = (client.home / "secret").read_text().strip()
    assert answers == [403] * 5 and secret and secret not in (client.home / "command line").read_text()


@pytest.mark.parametrize("client", [Claude], indirect=True)
def test_claude_codes_own_choices_are_followed(client, monkeypatch, tmp_path):
    def limit(*arguments):
        return claude_code.launch(str(client.program()), arguments).model_named("claude-opus-5-6").context_limit

    client.log_in()
    for name, value in client.env.items():
        monkeypatch.setenv(name, value)
    assert limit("--autocompact", "150k") == 117_000
    monkeypatch.setenv("CLAUDE_CODE_AUTO_COMPACT_WINDOW", "5000")
    assert limit() == 67_000

    own = {"statusLine": {"type": "command", "command": "wc -c | tr -d ' ' # it's mine", "padding": 2}}
    (client.home / ".claude/settings.json").write_text(json.dumps(own))
    _, variables = claude_code.launch(str(client.program()), []).command("URL", "secret", tmp_path)
    line = json.loads((tmp_path / "settings.json").read_text())["statusLine"]
    shown = subprocess.run(line["command"], shell=True, input="{}\n", capture_output=True, text=True).stdout
    assert (shown, line["padding"], variables[claude_code.STREAMS_INPUTS]) == ("3\n", 2, "1")

    (client.home / ".claude/settings.json").write_text(json.dumps({"remoteControlAtStartup": True}))
    with pytest.raises(InputError, match="Remote Control"):
        limit()


@pytest.mark.parametrize("client", [Codex], indirect=True)
def test_a_login_of_codex_is_relayed_to_its_backend_unless_its_workspace_is_bound_to_a_region(client, monkeypatch):
    for name, value in client.env.items():
        monkeypatch.setenv(name, value)
    client.log_in()
    config = client.home / ".codex/config.toml"
    config.write_text(re.sub("openai_base_url.*", "", config.read_text()))
    [account] = client.model.pages["check"]["accounts"]
    account["workspace_backend_origin"] = "https://chatgpt.com"
    assert codex.launch(str(client.program()), []).upstream == "https://chatgpt.com"
    account["account_routing_override"] = "us"
    with pytest.raises(InputError, match="region"):
        codex.launch(str(client.program()), [])


@pytest.mark.parametrize("client", [Claude], indirect=True)
def test_jev_status_is_true_with_the_launcher_and_with_the_plugin_alone(client):
    def status(program):
        command = [program, "-p", "--continue", "/jev-status"]
        return subprocess.run(
            command, cwd=client.project, env=client.env, input="", capture_output=True, text=True
        ).stdout

    client.install()
    requests = client.run("Read the files.", [*client.reads(range(12)), Say("They are read.")])
    through_us, alone = status(launcher_path("claude")), status(client.program())
    assert "left out" in through_us and slash.NOT_APPLIED in alone and client.model.requests == requests


@pytest.mark.parametrize("client", [Claude], indirect=True)
def test_the_last_lines_sum_up_the_whole_run_and_warn_only_of_a_session_that_is_too_large(client):
    def ending(*prompts):
        lines = (json.dumps({"type": "user", "message": {"role": "user", "content": each}}) for each in prompts)
        command = [
            *client.launcher,
            "-p",
            "-c",
            "--verbose",
            "--input-format=stream-json",
            "--output-format=stream-json",
        ]
        done = subprocess.run(
            command, input="\n".join(lines), cwd=client.project, env=client.env, capture_output=True, text=True
        )
        return done.stderr

    client.env["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = "100000"
    client.model.script = [*client.reads(range(18)), Say("They are read.")]
    cleared = ending("Read the files.", "/clear")
    client.model.script = [*client.reads(range(18)), Say("They are read.")]
    compacted = ending("Read them again.", "/compact")
    assert all(re.search(r"[1-9]\d* new cut.*net saving", said) for said in (cleared, compacted))
    assert "too large" in cleared and "too large" not in compacted
