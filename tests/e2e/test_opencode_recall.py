"""The model gets cut results back through `jev_recall`, in a real opencode with its default permissions."""

import base64
import json

import pytest

from tests.doubles.model import Say
from tests.e2e.opencode import FIRST, SECOND, eager_opencode, marker_id, recall, recall_result, results, tool_names

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="

pytestmark = [pytest.mark.parametrize("version", [FIRST, SECOND]), pytest.mark.timeout(400)]


def test_a_cut_result_comes_back_exactly_after_its_file_changed_a_restart_and_a_fork(version, scratch_home):
    with eager_opencode(version, scratch_home) as (opencode, _):
        (opencode.project / "cut.txt").write_text("\ttabs, 中文 and 🙂  \n" * 100)
        requests = opencode.run(
            "Read.", [opencode.read("cut.txt"), opencode.read("gone.txt"), recall_result(0), Say("Done.")]
        )
        original, removed = results(requests[1])[0], results(requests[2])[1]
        assert results(requests[3])[-1] == original

        opencode.write("cut.txt")
        script = [
            recall_result(0),
            recall("GONE.txt plain"),
            lambda request: recall(results(request)[-1].split("\n")[1][:8]),
        ]
        requests = opencode.resume("Again.", [*script, Say("Done.")], "--fork")
        assert results(requests[1])[-1] == original
        assert results(requests[3])[-1] == removed

        stranger = opencode.run("Hello.", [recall(marker_id(requests[0])), Say("Done.")])
        assert "not in this session's stored history" in results(stranger[1])[0]


def test_a_long_result_comes_back_in_pages_an_image_as_an_image_and_an_error_as_its_text(version, scratch_home):
    with eager_opencode(version, scratch_home) as (opencode, _):
        opencode.use_model("mock", "coder", modalities={"input": ["text", "image"], "output": ["text"]})
        opencode.write("long.txt", lines=1990)
        (opencode.project / "shot.png").write_bytes(base64.b64decode(PIXEL))
        [(tool, arguments)] = opencode.read("cut.txt").calls
        missing = Say("", [(tool, dict.fromkeys(arguments, str(opencode.project) + "/missing" * 90))])
        script = [
            opencode.read("long.txt"),
            opencode.read("shot.png"),
            missing,
            recall_result(0),
            recall_result(0, ":2"),
        ]
        requests = opencode.run("Read.", [*script, recall_result(1), recall_result(2), Say("Done.")])
    newest = [None, *(results(request)[-1] for request in requests[1:])]

    pages = [page.rpartition("\n[jev: page ")[0] for page in newest[4:6]]
    assert "".join(pages) == newest[1]
    assert ["image_url" in json.dumps(requests[at]["messages"]) for at in (2, 5, 6)] == [True, False, True]
    assert "[jev:" in results(requests[4])[2]
    assert "/missing" * 90 in newest[7]


def test_the_explore_subagent_can_recall(version, scratch_home):
    with eager_opencode(version, scratch_home) as (opencode, _):
        inside = [opencode.read("cut.txt"), opencode.read("newest.txt"), recall_result(0), Say("Found it.")]
        requests = opencode.run("Explore.", [opencode.delegate("explore"), *inside, Say("Done.")])
    assert "write" not in tool_names(requests[1])
    assert results(requests[4])[-1] == results(requests[2])[0]


def test_an_agent_that_is_denied_recall_lacks_it_and_its_markers_do_not_name_it(version, scratch_home):
    with eager_opencode(version, scratch_home) as (opencode, _):
        opencode.config["permission"] = {"jev_*": "deny"}
        rules = {"narrow": {"*": "deny", "read": "allow"}, "wide": {"jev_recall": "allow"}}
        opencode.config["agent"] = {
            name: {"mode": "subagent", "description": name, "permission": own} for name, own in rules.items()
        }
        inside = [opencode.read("cut.txt"), opencode.read("newest.txt"), Say("Found it.")]
        script = [step for name in ("explore", *rules) for step in (opencode.delegate(name), *inside)]
        requests = opencode.run("Explore.", [*script, Say("Done.")])
    last_of_each = [requests[3], requests[7], requests[11]]
    assert ["jev_recall" in tool_names(request) for request in last_of_each] == [False, False, True]
    assert ["jev_recall" in results(request)[0] for request in last_of_each] == [False, False, True]
    assert all("[jev: this call ran" in results(request)[0] for request in last_of_each)
