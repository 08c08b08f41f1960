"""The sidebar panel and /jev, on the screen of a real opencode."""

import os
import re
import shlex
import signal

import pytest

from jev_transform.request import Trigger
from jev_transform.service.switches import Switches
from tests.doubles.jev import JevDouble
from tests.doubles.model import Say, ScriptedModel
from tests.e2e.opencode import EAGER, FIRST, SECOND, Opencode, by_name, marker_id, results, texts
from tests.e2e.opencode_terminal import OpencodeTerminal
from tests.paths import WORKER

pytestmark = pytest.mark.timeout(400)

USERS_CONFIG = '{\n  // I scroll fast.\n  "scroll_speed": 5,\n}\n'


class BreakableProgram:
    """Stands for `jev-compaction`, and fails for the commands that a test has broken."""

    def __init__(self, folder):
        self.path = folder / "program"
        note_worker = '[ "$1" = worker ] && echo $$ > "$0.pid"'
        fail_if_broken = '[ -e "$0.$1" ] && exit 1'
        self.path.write_text(f'#!/bin/sh\n{fail_if_broken}\n{note_worker}\nexec {shlex.quote(str(WORKER))} "$@"\n')
        self.path.chmod(0o700)

    def break_command(self, name):
        self.path.with_suffix(f".{name}").touch()

    def kill_worker(self):
        self.break_command("worker")
        os.kill(int(self.path.with_suffix(".pid").read_text()), signal.SIGKILL)


@pytest.mark.parametrize("version", [FIRST, SECOND])
def test_a_cut_is_shown_listed_and_restored_and_a_dead_worker_is_named(version, scratch_home):
    with ScriptedModel() as model, JevDouble(by_name) as jev:
        opencode, program = Opencode(version, scratch_home, model), BreakableProgram(scratch_home)
        opencode.use_model("mock", "coder", cost={"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75})
        opencode.env |= {**EAGER, **jev.env, "JEV_WORKER": str(program.path)}
        (opencode.folder / "tui.json").write_text(USERS_CONFIG)
        opencode.execute(WORKER, "install")

        with OpencodeTerminal(opencode) as screen:
            screen.wait_until_ready()
            reads = [opencode.read(name) for name in ("first.txt", "second.txt", "newest.txt")]
            requests = screen.turn("Read the files.", [*reads, Say("All three are read.")])
            original, before = results(requests[1])[0], results(requests[-1])
            assert before[0] != original
            screen.wait_for(r"2 cuts \(see /jev\)")
            [session] = opencode.ours("status")["sessions"]
            screen.wait_for(f"History: {session['tokens']:,} tokens")
            assert f"Without cuts: {session['tokens'] + session['hidden']:,} tokens" in screen.text
            assert re.search(r"Net saving: -?\$\d", screen.text)

            heard = len(model.requests)
            screen.open_menu()
            screen.wait_for(r"read second\.txt .*\d tokens")
            screen.choose("read first.txt", then="what the model sees")
            screen.choose("View", then=f'jev_recall "{marker_id(requests[-1])}"')
            screen.go_back(to="what the model sees, and why")
            screen.go_back(to="Cut now")
            screen.choose("read first.txt", then="what the model sees")
            screen.choose("Restore", then="The provider has to cache up to")
            screen.close_dialog()
            screen.open_menu()
            screen.choose("Cut now", then=r"Cut at the next request.*costs up to \$\d")
            screen.choose("Cut at the next", then="will be cut at the next request")
            screen.close_dialog()
            screen.wait_for("Waiting to restore 1 result")
            assert len(model.requests) == heard

            [after] = screen.turn("Go on.", [Say("Going on.")])
            assert results(after)[:2] == [original, before[1]]
            assert "/jev" not in str(texts(after))

        with OpencodeTerminal(opencode, "--session", session["id"]) as screen:
            screen.wait_for(r"2 cuts \(see /jev\)")
            [resumed] = screen.turn("And again.", [Say("Once more.")])
            assert results(resumed) == results(after)
            screen.watch(1.5)
            assert "The worker" not in screen.text

            screen.enter("/jev-cut")
            screen.wait_for("will be folded")
            screen.close_dialog()
            assert model.requests[-1] is resumed and Switches(None).take_refresh(session["id"]) is Trigger.DEEP

            program.kill_worker()
            [unaided] = screen.turn("Without the worker.", [Say("Still here.")])
            assert results(unaided) == results(after)
            screen.wait_for("Pruning missed the last")
            program.break_command("panel")
            screen.turn("Without any of it.", [Say("Here as ever.")])
            screen.wait_for("The worker is not running")

        opencode.execute(WORKER, "uninstall")
        assert (opencode.folder / "tui.json").read_text() == USERS_CONFIG
        assert not list((opencode.folder / "plugins").iterdir())
        assert not [path for path in opencode.folder.glob("*.json") if "jev-compaction" in path.read_text()]
