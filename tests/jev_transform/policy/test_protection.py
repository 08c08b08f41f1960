"""The result that must stay does, and its look-alike that need not stay is cut."""

import pytest
from msgspec.structs import replace

from jev_transform.formats.dialects import ANY
from jev_transform.transcript.calls import make_call
from jev_transform.transcript.messages import Kind, Message, Status
from tests.jev_transform.builders import Talk, edit, filler, numbered, read, recall, run, source, tool


def stays(first, *others, prompt="Do the work.", **options):
    talk = Talk(prompt, **options)
    for call in (first, *others):
        talk.step(call)
    talk.much_later()
    return talk.is_whole(1)


TEXT = filler(3000)
SPEC = "Follow SPEC.md."


@pytest.mark.parametrize("directory", ["", "/repo"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (read("AGENTS.md"), read("pkg/AGENTS.md")),
        (read("/repo/pkg/AGENTS.md"), read("AGENTS.md")),
        (run("cd api && cat SPEC.md"), run("cd web && cat SPEC.md")),
        (run("cat SPEC.md", workdir="api"), run("cat SPEC.md", workdir="web")),
        (run("cat SPEC.md"), run("(cd web; cat SPEC.md)")),
        (run("cat SPEC.md", filler(3000, "api")), run("cat SPEC.md", filler(3000, "web"))),
        (read("C:\\repo\\SPEC.md"), read("D:\\repo\\SPEC.md")),
    ],
)
def test_a_file_with_the_same_name_replaces_nothing(first, second, directory):
    assert stays(first, second, prompt=SPEC, directory=directory)


@pytest.mark.parametrize(
    ("directory", "first", "second"),
    [
        ("/repo", read("SPEC.md"), read("/repo/./SPEC.md")),
        ("/repo", read("/repo/api/SPEC.md"), run("cd web/../api && cat SPEC.md")),
        ("C:\\Repo", read("c:/repo/spec.md"), read("SPEC.md")),
    ],
)
def test_the_same_file_under_another_spelling_replaces_the_older_read(directory, first, second):
    assert not stays(first, second, prompt=SPEC, directory=directory)


def lines(first, last, numbers=True):
    text = "\n".join(f"Requirement {number} holds." for number in range(first, last + 1))
    return numbered(text, first) if numbers else text


@pytest.mark.parametrize(
    "second",
    [
        read("/repo/SPEC.md", lines(1, 2000) + "\n\n(Showing lines 1-2000 of 2300. Use offset=2001 to continue.)"),
        read("/repo/SPEC.md", lines(1, 2000)),
        read("/repo/SPEC.md", lines(1, 2000, numbers=False) + "\n\n[300 more lines in file. Use offset=2001]"),
        read("/repo/SPEC.md", lines(1, 700, numbers=False)),
        run("cat /repo/SPEC.md", f"{lines(1, 600, False)}\n... [1100 lines truncated] ...\n{lines(1701, 2300, False)}"),
    ],
)
def test_a_read_covers_only_the_lines_that_it_returned(second):
    assert stays(read("/repo/SPEC.md", lines(2001, 2300), offset=2001), second, prompt=SPEC)


def test_a_first_line_that_shares_its_line_with_the_hosts_tag_counts_too():
    assert read("a.py", f"<path>a.py</path>\n<content>{lines(1, 9)}\n\n(End of file)\n</content>").is_whole_file


def test_a_read_that_did_return_those_lines_replaces_the_older_one():
    whole = read("/repo/SPEC.md", lines(1, 2300), limit=3000)
    assert not stays(read("/repo/SPEC.md", lines(2001, 2300), offset=2001), whole, prompt=SPEC)


@pytest.mark.parametrize(
    ("answer", "kept"),
    [
        ("File unchanged since last read. Use the earlier result.", True),
        ("<system-reminder>This file has not changed: see the previous read.</system-reminder>", True),
        ("You have already read this file.", True),
        ("1: import os", False),
    ],
)
def test_a_read_that_the_newest_result_points_back_to_is_kept(answer, kept):
    talk = Talk()
    talk.step(read("/repo/app.py", filler(20_000)))
    for _ in range(5):
        talk.idle(10)
        talk.user()
    talk.step(read("/repo/app.py", answer))
    talk.force()
    assert talk.is_whole(1) is kept


REASONS = "Please keep the old name, and leave the tests as they are. " * 14


@pytest.mark.parametrize(
    "refused",
    [
        replace(edit("a.py"), status=Status.FAILED, result=REASONS),
        run("make clean", f"The user rejected permission with the following feedback: {REASONS}", Status.FAILED),
        run("make clean", f"The user doesn't want to proceed. The user said:\n{REASONS}", Status.FAILED),
        run("make clean", f"{TEXT}<system-reminder>\nThe user sent a new message:\n{REASONS}\n</system-reminder>"),
    ],
)
def test_the_users_words_stay_wherever_they_stand(refused):
    assert stays(refused, edit("a.py"), run("make clean", "Done."))


@pytest.mark.parametrize(
    ("protect", "path", "kept"),
    [
        ("src/**/*.ts", "/repo/src/keys.ts", True),
        ("src/**/*.ts", "src/deep/er/keys.ts", True),
        ("./src/keys.ts", "/repo/src/keys.ts", True),
        ("app/[id]/page.tsx", "/repo/app/[id]/page.tsx", True),
        ("app/(shop)/[...slug]", "C:\\repo\\app\\(shop)\\[...slug]\\page.tsx", True),
        ("src/*.ts", "/repo/src/deep/keys.ts", True),
        ("/repo/docs/", "docs/a.txt", True),
        ("src/**/*.ts", "/repo/lib/keys.ts", False),
        ("keys.ts,[,!,#", "/repo/monkeys.ts", False),
    ],
)
def test_jev_protect_takes_globs_and_plain_paths(protect, path, kept):
    assert stays(read(path), protect=protect, directory="/repo") is kept


def failing(command, **arguments):
    return run(command, status=Status.FAILED, **arguments)


HIDDEN = run("npm run e2e 2>&1 | tail -300", f"{TEXT}Tests: 2 failed, 40 passed\n")


@pytest.mark.parametrize(
    ("failure", "passing", "kept"),
    [
        (failing("npm run e2e"), "npm run lint", True),
        (failing("pytest tests/a.py"), "pytest tests/b.py", True),
        (failing("cd api && npm test"), "cd web && npm test", True),
        (failing("npm run build && npm test"), "npm run build", True),
        (HIDDEN, "npm run lint", True),
        (run("cargo build || true", f"error[E0308]: mismatched types\n{TEXT}"), "cargo fmt", True),
        (run("tsc | head -400", f"a.ts(3,1): error TS2304: Cannot find name.\n{TEXT}"), "ls", True),
        (run("npx jest | tail -300", f"{TEXT}  TypeError: x is undefined\n"), "ls", True),
        (failing("npm run e2e"), "npm run e2e 2>&1 | tail -5", False),
        (HIDDEN, "npm run e2e", False),
        (run("npm test", f"{TEXT}Tests: 0 failed, 40 passed\n"), "ls", False),
        (run("git diff", f"{TEXT}+print('2 failed')\n"), "ls", False),
    ],
)
def test_a_failure_stays_until_that_same_command_passes(failure, passing, kept):
    assert stays(failure, run(passing, "ok")) is kept


def test_a_rerun_that_shows_only_its_first_lines_is_no_success():
    assert stays(failing("npm run e2e"), run("npm run e2e | head -2", "> app e2e\n> playwright test"))


def test_a_rerun_whose_pipe_hides_another_failure_is_the_one_that_stays():
    talk = Talk()
    first, second = talk.step(failing("npm run e2e")), talk.step(HIDDEN)
    talk.much_later()
    assert (talk.is_whole(first), talk.is_whole(second)) == (False, True)


@pytest.mark.parametrize(
    ("prompt", "name", "kept"),
    [
        ("按照PLAN.md实现功能", "PLAN.md", True),
        ("請先讀設計文件.md再開始", "設計文件.md", True),
        ("ทำตามPLAN.mdเลย", "PLAN.md", True),
        ("Смотри «План.md».", "план.md", True),
        ("Suis résumé.md", "re\u0301sume\u0301.md", True),
        ("Read 'My Plan.md' first", "My Plan.md", True),
        ("Follow OLD_PLAN.md", "PLAN.md", False),
    ],
)
def test_a_document_that_the_user_names_stays_in_any_script(prompt, name, kept):
    assert stays(read(f"/repo/{name}"), prompt=prompt) is kept


def test_a_document_that_only_the_host_names_is_not_protected():
    talk = Talk()
    talk.step(read("/repo/REPORT.md"))
    talk.messages.append(Message(role="user", texts=("The task wrote REPORT.md.",), from_host=True, time=10_000))
    talk.much_later()
    assert not talk.is_whole(1)


INDEX = "".join(f"- docs/page{number}.md\n" for number in range(30))


@pytest.mark.parametrize(
    ("instructions", "path", "kept"),
    [
        ([tool("skill", Kind.SKILL, "Follow references/steps.md.")], "/skills/x/references/steps.md", True),
        ([read("/repo/AGENTS.md", f"{INDEX}Always obey [the style](docs/style.md).")], "/repo/docs/style.md", True),
        ([read("/repo/CLAUDE.md", "@rules.md"), read("/repo/rules.md", "Follow more.yaml")], "/repo/more.yaml", True),
        ([read("/repo/AGENTS.md", INDEX)], "/repo/docs/page3.md", False),
        ([read("/repo/blog.md", "Follow steps.md.")], "/repo/steps.md", False),
    ],
)
def test_what_instructions_point_to_is_instructions(instructions, path, kept):
    assert stays(read(path), *instructions) is kept


def recalled(call, *afterwards, prompt="Go on."):
    talk = Talk()
    talk.step(call, text="Looking.")
    talk.much_later()
    assert talk.is_truncated(1)
    talk.user(prompt)
    copy = talk.step(recall(talk.id_of(1), call.result))
    for each in afterwards:
        talk.step(each)
        talk.idle(1)
    return talk, copy


@pytest.mark.parametrize("call", [read("/repo/app.py", source(functions=600)), run("cat /repo/app.py", filler(20_000))])
def test_a_recalled_file_that_is_being_edited_is_not_cut_again(call):
    talk, copy = recalled(call, *[edit("/repo/app.py")] * 5)
    talk.force()
    assert talk.is_whole(copy)


def test_a_recalled_document_that_the_user_names_stays_and_a_recalled_log_goes_again():
    (spec, copy), (log, _) = recalled(read("/repo/SPEC.md"), prompt=SPEC), recalled(run("make"))
    for talk in (spec, log):
        talk.much_later()
    assert (spec.is_whole(copy), log.is_whole(copy)) == (True, False)


@pytest.mark.parametrize("name", ["ask_user_question", "AskUser", "mcp__desk__ask_user", "spawn_agent"])
def test_an_unknown_tool_is_protected_by_what_its_name_says(name):
    assert stays(make_call(name, ANY.kind_of(name, {}), {}, Status.OK, TEXT))
