"""What only DeepSeek Harness does: its command, its config, the web profile, and our being its engine."""

import json
from itertools import repeat

from bridge.hosts.dsh.settings import ENDPOINT, PRIVACY, SHIMS_OWN, TABLE
from jev_transform.judges.jev.providers import PROVIDERS
from tests.doubles.jev import KEY, JevDouble
from tests.doubles.model import Say
from tests.doubles.server import Response
from tests.e2e.machine import cut, results
from tests.e2e.pi_and_dsh.scripts import DONE, cut_only_for_room, only_dsh, recall, rereads

pytestmark = only_dsh

ENDPOINT_FIELDS = [
    f"{block}.{field}" for block in ("jev", *(f"decision.{each}" for each in PROVIDERS)) for field in ENDPOINT
]
SUMMARY = "A summary written by the model."
TOO_LONG = Response(
    400, {"error": {"type": "invalid_request_error", "message": "This model's maximum context length is 9 tokens."}}
)


def configure(host, config):
    host.patches.append({"id": "jev-compaction", "config": config})


def long_talk(host):
    """Nearly all of it is the model's own text, which no cut may touch."""
    return [host.read("same.dat", lines=20, text="Some prose. " * 1500) for _ in range(8)]


def summarised(request):
    return SUMMARY in json.dumps(request["messages"])


def test_jev_compact_cuts_at_the_next_request_and_its_dry_run_does_not(host):
    cut_only_for_room(host)
    dry, wrong = host.run_then_type("Look.", [*rereads(host), DONE], "/jev-compact --dry-run", "/jev-compact now")
    assert dry["text"].startswith("Dry run: cutting now would free about")
    assert wrong == {"kind": "error", "text": "Usage: /jev-compact [--dry-run]"}

    [real] = host.run_then_type("Go on.", [DONE], "/jev-compact")
    assert not cut(host.model.requests[-1])
    assert real["text"].startswith("The next request will free about")
    assert cut(host.run("And on.", [DONE])[0])


def test_of_two_calls_with_one_id_each_is_cut_and_recalled_by_itself(host, jev):
    host.use_another_provider()  # DeepSeek's own refuses a request in which an id repeats.
    host.model._ids = repeat(1)
    jev.score = lambda question: (0.9, 0.1) if "file1" in question else (0.9, 0.9)
    together = Say(calls=[call for say in host.reads(3) for call in say.calls])
    requests = host.run("Look.", [together, host.read("x.dat"), host.read("y.dat"), recall(1), DONE])

    originals, sent = results(requests[1]), results(requests[3])
    assert (sent[0], [sent[1]], sent[2]) == (originals[0], cut(requests[3]), originals[2])
    assert results(requests[4])[-1] == originals[1]


def test_the_rows_config_is_obeyed_and_a_projects_env_file_is_not(host):
    with JevDouble() as jev, JevDouble() as projects:
        (host.project / ".env").write_text(f"JEV_BASE_URL={projects.url}\nJEV_WORKER={host.project / 'missing'}\n")
        host.env["WORK_KEY"] = KEY
        decision = {"provider": "custom", "custom": {"baseUrl": jev.url, "apiKeyEnv": "WORK_KEY", "model": "theirs"}}
        privacy = {"includeUserText": False, "includeToolArguments": False}
        trigger = {"minSurfaceTokens": 0, "cooldownTurns": 5}
        rest = {"mode": "eager", "protect": ["file1.dat"], "preserve": {"recentMessages": 1}}
        configure(host, {"decision": decision, "privacy": privacy, "trigger": trigger, **rest})
        last = host.run("Look for a zebra.", [*host.reads(4, text="An okapi."), DONE])[-1]

    assert cut(last) == [results(last)[0], results(last)[2]]
    sent = json.dumps([each.body for each in jev.received])
    assert [word in sent for word in ("theirs", "okapi", "zebra", "file0")] == [True, True, False, False]
    assert host.log.count("trigger.cooldownTurns has no counterpart") == host.log.count("JEV_WORKER in a project") == 1
    assert not projects.received


def test_jev_shapes_only_the_runs_that_it_finds_routine_and_the_trigger_ratio_starts_the_cutting(host):
    def lines(word):
        return "".join(f"{word} item {number} of the batch, token=zebra{number}\n" for number in range(150))

    with JevDouble(rate_run=lambda question: (0.9, 0.1) if "Run r0" in question else (0.5, 0.5)) as jev:
        host.env |= jev.env
        trigger = {"contextRatio": 0.02, "minSurfaceTokens": 0}
        configure(host, {"resultShaping": {"enabled": "jev"}, "trigger": trigger, "mode": "room"})
        output = lines("Imported") + lines("Rejected by the server:")
        requests = host.run("Import.", [host.command_printing(output), *rereads(host, 12), DONE])

    [shaped] = results(requests[1])
    assert shaped.count("Imported item") < 10 and shaped.count("Rejected") == 150
    assert "Imported item" in jev.received[0].body["state"] and "zebra" not in jev.received[0].body["state"]
    assert len(cut(requests[5])) == 1 < len(cut(requests[-1]))


def test_a_profile_that_was_made_after_the_install_is_pruned_too(host, jev):
    (host.folder / "profiles/headless/cordis.patch.yml").unlink()

    assert cut(host.run("Look.", [*host.reads(4), DONE])[-1])


def test_as_the_backend_pruning_averts_a_summary_and_an_overflow_and_the_summary_is_the_fallback(host):
    def patches():
        return {path: path.read_bytes() for path in host.folder.glob("**/cordis.patch.yml")}

    before = patches()
    host.cli("install", "dsh", "--backend")
    cut_only_for_room(host)
    configure(host, {"summaryRatio": 0.06})
    host.run("Look.", [*rereads(host, 18), Say("Done.", prompt_tokens=61_000)])
    [after] = host.run("Go on.", [DONE])
    assert cut(after) and not summarised(after)
    assert host.engines == ["JevCompactionEngine"]

    *_, refused, pruned, last = host.run("Again.", [*rereads(host, 12), lambda _: TOO_LONG, lambda _: TOO_LONG, DONE])
    assert len(cut(pruned)) > len(cut(refused)) and not summarised(pruned)
    assert summarised(last)

    host.resume = []
    configure(host, {"summaryRatio": 0.03})
    assert summarised(host.run("Talk.", [*long_talk(host), DONE])[-1])

    host.cli("install", "dsh")
    assert patches() == before
    host.run("Go on.", [DONE])
    assert host.engines == ["BasicCompactionEngine"]


def test_a_backend_that_fails_to_load_leaves_the_stock_engine_at_work(host):
    host.cli("install", "dsh", "--backend")
    (host.folder / "plugins/jev-compaction/dsh/backend/index.ts").write_text("not a module")
    host.summarise_at(30_000)

    assert summarised(host.run("Talk.", [*long_talk(host), DONE])[-1])
    assert host.engines == ["BasicCompactionEngine"]


def test_in_the_web_profile_a_saved_value_applies_at_once_and_the_presets_engine_is_ours(host, jev):
    def save(name, value=None):
        change = {"op": "unset"} if value is None else {"op": "set", "value": value}
        return {"save": [{**change, "path": name.split(".")}]}

    host.cli("install", "dsh", "--backend")
    configured = host.folder / "profiles/web/cordis.patch.yml"
    configured.write_text(
        f"{configured.read_text()}- id: jev-compaction\n  config: {{enabled: false, summaryRatio: 0.5}}\n"
    )
    actions = ["A zebra.", save("enabled", True), "Go on.", save("privacy.includeUserText", False), "Go on."]
    actions += [save("privacy.includeUserText"), "Go on.", "/compact", "And on."]
    asked = []

    def done(_):
        asked.append("zebra" in jev.received[-1].body["state"] if jev.received else None)
        return DONE

    seen = host.in_the_web_profile(
        actions, [*host.reads(4), done, done, *host.reads(3), done, *host.reads(3), done, DONE]
    )

    requests = host.model.requests
    assert asked == [None, True, False, True]
    assert "jev_recall" not in json.dumps(requests[4]["tools"]) and not cut(requests[4])
    assert "jev_recall" in json.dumps(requests[5]["tools"]) and cut(requests[5])
    assert summarised(requests[-1]) and not summarised(requests[-2])
    assert (seen["engine"], seen["engines"]) == ("JevCompactionEngine", seen["presets"])
    assert seen["browserModules"].count("jev-compaction") == 1
    assert seen["fields"] == sorted({*TABLE, *PRIVACY, *SHIMS_OWN, *ENDPOINT_FIELDS})
    [status] = json.loads(host.cli("status", "--json"))["sessions"]
    assert status["context_limit"] == 500_000

    host.cli("uninstall", "dsh")
    assert "insert" not in configured.read_text() and "summaryRatio: 0.5" in configured.read_text()
