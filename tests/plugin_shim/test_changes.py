"""The shim compares each message with the last request's by hand, for speed. No change that matters may escape it."""

import json
from copy import deepcopy
from functools import reduce
from operator import getitem

from tests.plugin_shim.messages import part, prompt, reply, tool

TEXT, CALL = ("parts", 1), ("parts", 2)
STATE = (*CALL, "state")
CHANGES = [
    (("info", "role"), "user"),
    (("info", "providerID"), "other"),
    (("info", "modelID"), "other"),
    (("info", "time", "created"), 1),
    (("info", "path"), {"cwd": "/elsewhere"}),
    (("info", "summary"), True),
    *((("info", "tokens", name), 7) for name in ("input", "output")),
    *((("info", "tokens", "cache", name), 7) for name in ("read", "write")),
    (("parts",), []),
    ((*TEXT, "type"), "reasoning"),
    ((*TEXT, "text"), "Other words."),
    ((*TEXT, "ignored"), True),
    ((*TEXT, "synthetic"), True),
    ((*TEXT, "metadata"), {"anthropic": {"signature": "s"}}),
    ((*CALL, "tool"), "other"),
    ((*STATE, "status"), "running"),
    ((*STATE, "input", "command"), "other"),
    ((*STATE, "output"), "other"),
    ((*STATE, "error"), "other"),
    ((*STATE, "attachments"), [{"mime": "image/png", "url": "data:"}]),
    ((*STATE, "time", "start"), 1),
    ((*STATE, "time", "compacted"), 1),
    ((*STATE, "metadata"), {"exit": 1}),
    ((*STATE, "metadata"), {"loaded": ["AGENTS.md"]}),
    ((*STATE, "metadata"), {"interrupted": True, "output": "half"}),
]


def test_a_message_is_sent_again_when_anything_that_the_worker_reads_has_changed_and_only_then(start, tmp_path):
    frames = tmp_path / "frames"
    host = start(prelude=f'[ -n "$TAPPED" ] || {{ tee \'{frames}\' | TAPPED=1 "$0" "$@"; exit; }}')
    first, usual = prompt(), reply(part("text", text="Words."), tool("bash", {"command": "ls"}, "output"))
    usual["info"]["tokens"] = {"input": 1, "output": 1, "cache": {"read": 1, "write": 1}}
    for (*path, name), value in [*CHANGES, ((*STATE, "metadata"), {"preview": "never sent to the model"})]:
        changed = deepcopy(usual)
        reduce(getitem, path, changed)[name] = value
        for message in (usual, changed):
            host.request([first, message])
    host.stop()
    _, _, *later = map(json.loads, frames.read_text().splitlines())
    assert [len(frame["changed"]) for frame in later] == [1] * 2 * len(CHANGES) + [0]
