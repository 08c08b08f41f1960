"""In Codex's code mode, the calls that are written out in a script count as direct ones."""

import json

import pytest

from jev_transform import Compactor
from jev_transform.transcript.calls import make_call
from jev_transform.transcript.messages import Kind, Status
from jev_transform.transcript.writes import files_replaced
from tests.jev_transform.builders import filler
from tests.jev_transform.library.chats import user

PATCH = "*** Begin Patch\n*** Add File: notes.txt\n+one line\n*** End Patch"


def script(code, result="Script completed\nOutput:\n"):
    return make_call("exec", Kind.COMMAND, code, Status.OK, result)


@pytest.mark.parametrize(
    ("code", "kind", "paths"),
    [
        ('const r = await tools.exec_command({"cmd": "cat a.py"}); text(r.output);', Kind.READ, ("a.py",)),
        (
            "text((await tools.exec_command({\n cmd: 'cat \"a b\"', workdir: `/w`, yield_time_ms: 9,\n})).output)",
            Kind.READ,
            ("/w/a b",),
        ),
        (
            'const cmd = "cat a";\nawait Promise.all([tools.exec_command({cmd}), tools.exec_command({cmd: "cat b"})])',
            Kind.READ,
            ("a", "b"),
        ),
        (f"const patch = {json.dumps(PATCH)};\ntext(await tools.apply_patch(patch));", Kind.EDIT, ("notes.txt",)),
        ('await tools.exec_command({cmd: "make"}); // tools.apply_patch("x")', Kind.COMMAND, ()),
        ('await tools.exec_command({cmd: "cat a" + more})', Kind.COMMAND, ()),
        ('for (const f of ["AGENTS.md"]) await tools.exec_command({cmd: `cat ${f}`})', Kind.COMMAND, ("AGENTS.md",)),
    ],
)
def test_a_script_counts_as_the_calls_in_it_and_otherwise_as_a_command(code, kind, paths):
    assert (script(code).kind, script(code).paths) == (kind, paths)


@pytest.mark.parametrize("result", ['Script completed\nOutput:\n{\n  "exit_code": 2,\n}', "Script failed\nTypeError"])
def test_a_failure_inside_a_script_is_seen(result):
    assert script('text(await tools.exec_command({cmd: "make"}))', result).status is Status.FAILED


def test_rules_stay_and_a_cut_file_is_guarded_in_code_mode():
    history = [user()]
    for at, command in enumerate(
        ["cat AGENTS.md", "cat skills/a/SKILL.md", "cat notes.txt", *(f"./job {n}" for n in range(30))]
    ):
        code = f"text((await tools.exec_command({json.dumps({'cmd': command})})).output)"
        history.append({"type": "custom_tool_call", "call_id": f"c{at}", "name": "exec", "input": code})
        history.append({"type": "custom_tool_call_output", "call_id": f"c{at}", "output": filler(2500, f"w{at}")})
    compactor = Compactor(model="gpt-5.4", settings={"JEV_CONTEXT_LIMIT": 24_000})
    sent = compactor.compact([*history, user()]).messages
    patching = f"await tools.apply_patch({json.dumps(PATCH)})"

    assert sent[:5] == history[:5] and sent[6] != history[6]
    assert files_replaced(script(patching).inner[0]) == ["notes.txt"] and compactor.refusal("exec", patching)
