"""What the core does, seen through each way in."""

import itertools
import json

import pytest

from bridge.cli.parser import dispatch
from jev_transform.service.activity import Activity
from jev_transform.service.process import service
from tests.doubles.jev import JevDouble
from tests.doubles.provider import Provider, results
from tests.doubles.server import Response
from tests.jev_transform.integrations.scripts import (
    AT_ONCE,
    WINDOW,
    breaks,
    marker_ids,
    reads,
    recall_first,
    text_of,
    warnings,
)
from tests.ways_in import WAYS_IN, Shim


class Agents:
    """Starts one way in, again and again, with nothing in memory from the time before."""

    def __init__(self, way, folder, caplog):
        self._way, self._folder, self._caplog, self._numbers = way, folder, caplog, itertools.count()
        self.hosts = []

    def start(self, provider, settings):
        service(0)  # Asking for another service lets go of the last, as the end of a process would.
        agent = self._way(provider.url, settings=settings)
        if isinstance(agent, Shim):
            agent.start(self._folder / f"host{next(self._numbers)}")
            self.hosts.append(agent.host)
        return agent

    @property
    def warnings(self):
        return warnings(self._caplog) + [text.partition(": ")[2] for host in self.hosts for text in host.warnings]


@pytest.fixture(params=WAYS_IN)
def agents(request, tmp_path, caplog):
    started = Agents(request.param, tmp_path, caplog)
    yield started
    for host in started.hosts:
        host.stop()


def test_cuts_survive_a_restart_and_can_be_recalled_guarded_restored_and_switched_off(agents):
    def page(number):
        return lambda body: ("jev_recall", {"query": f"{marker_ids(body)[0]}:{number}"})

    def restore(body):
        assert dispatch(["restore", marker_ids(body)[1]]) == 0
        return reads(1, "late")[0]

    long_path, overwrite = "long/" * 50, ("write_file", {"path": "src/1.txt", "content": "Short."})
    first = [("read_file", {"path": long_path}), *reads(3), "Done."]
    with JevDouble() as jev, Provider({"Go": [*first, page(1), page(2), overwrite, restore, "Done."]}) as provider:
        settings = jev.env | AT_ONCE
        history = agents.start(provider, settings).run("Go", name="chat")
        assert dispatch(["off"]) == 0
        asked, agent = len(jev.received), agents.start(provider, settings)
        agent.run("And on.", name="chat", earlier=history)
    before, after, *_, refused, last = provider.requests["Go"][len(first) - 1 :]

    assert len(marker_ids(before)) == 3 and not breaks([before, after, refused])
    *_, one, two, refusal = results(refused)
    pages = "".join(each.rpartition("\n[jev: page")[0] for each in (one, two))
    assert "[jev: page 2 of" in two and len(pages) > 20_000 and text_of(long_path).startswith(pages)
    assert "jev-compaction refused" in refusal and not agent.written
    assert results(last)[1] == text_of("src/0.txt") and len(marker_ids(last)) == 2
    assert len(jev.received) == asked and agents.warnings == []
    assert "switched off" in Activity().session("chat").waiting


def test_while_jev_is_down_the_local_judge_makes_room_with_one_warning(agents):
    down = JevDouble(interfere=lambda _: Response(503))
    with down, Provider({"Go": [*reads(30), recall_first, "Done."]}) as provider:
        agents.start(provider, down.env | {"JEV_RETRIES": 0}).run("Go", name="chat")

    requests = provider.requests["Go"]
    assert max(map(provider.tokens, requests)) < 1.05 * WINDOW and results(requests[-1])[-1] == text_of("src/0.txt")
    assert len(agents.warnings) == 1 and "busy or down" in agents.warnings[0] and len(down.received) <= 3
    assert [event.text for event in Activity().events() if event.level == "warn"][:1] == agents.warnings


def test_refresh_cuts_once_and_status_shows_the_users_limit(agents, capsys):
    def refresh(body):
        assert not marker_ids(body) and dispatch(["refresh", "chat"]) == 0
        return reads(1, "late")[0]

    settings = {"JEV_PROVIDER": "local", "JEV_MODE": "room", "JEV_CONTEXT_LIMIT": 123_456}
    with Provider({"Go": [*reads(1) * 12, refresh, *reads(1) * 3, "Done."]}) as provider:
        agents.start(provider, settings).run("Go", name="chat")
    capsys.readouterr()

    assert breaks(provider.requests["Go"]) == [provider.requests["Go"][13]]
    assert dispatch(["status", "chat", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["context_limit"] == 123_456


def test_jev_decides_which_runs_of_lines_are_shaped(agents):
    with JevDouble() as jev, Provider({"Go": [*reads(1), "Done."]}) as provider:
        agents.start(provider, jev.env | {"JEV_SHAPE": "jev", "JEV_SHAPE_TOOLS": "read_file"}).run("Go", name="chat")

    assert "similar lines]" in results(provider.requests["Go"][-1])[0]
