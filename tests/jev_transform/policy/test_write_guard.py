import pytest
from msgspec.structs import replace

from jev_transform.conversation.calls import make_call
from jev_transform.conversation.kinds import guessed_kind
from jev_transform.conversation.markers import GAP
from jev_transform.conversation.transcript import Kind, Status
from jev_transform.evidence.quotes import unnumbered
from jev_transform.sessions.abilities import Abilities
from jev_transform.sessions.session import Session
from jev_transform.store.ledger import Original
from jev_transform.store.recall_text import PageSize, page_of
from tests.jev_transform.builders import Talk, edit, numbered, read, recall, run, source, tool, write

PATH, SOURCE = "/repo/src/app.py", source()
READ = read(PATH, numbered(SOURCE))


def with_a_cut(call=READ, **options):
    talk = Talk(**{"directory": "/repo"} | options)
    talk.step(call, text="Reading.")
    talk.idle(40)
    talk.user()
    talk.later()
    assert talk.is_truncated(1)
    return talk


def then(talk, *calls):
    for call in calls:
        talk.step(call)
    talk.request()
    return talk


def calling(name, **arguments):
    return make_call(name, guessed_kind(name, arguments), arguments, Status.RUNNING)


def as_seen(talk, *, marks=True):
    lines = unnumbered(talk.sent(1))
    return "\n".join(line for line in lines if marks or not (line == GAP or line.startswith("[jev:")))


@pytest.mark.parametrize("marks", [True, False])
@pytest.mark.parametrize("path", [PATH, "src/app.py", "./src/../src/app.py", "src\\app.py"])
def test_writing_back_a_truncated_read_is_refused_with_the_way_back(path, marks):
    talk = with_a_cut()
    assert f'jev_recall with "{talk.id_of(1)}"' in talk.refusal(write(path, as_seen(talk, marks=marks)))


@pytest.mark.parametrize(
    "call",
    [
        run("cat > src/app.py <<'EOF'\nprint('a > b')\nEOF"),
        run("cd src && cat <<EOF | tee app.py\nnew\nEOF\necho done"),
        run("echo new | sudo tee $PWD/src/app.py"),
        run("if true; then cat >| src/app.py <<-EOF\n\tnew\n\tEOF\nfi"),
        calling("save_file", filename=PATH, contents="new"),
        run("printf 'new' >app.py", workdir="/repo/src"),
        run("@'\nnew\n'@ | Set-Content -Path src\\app.py"),
        calling("apply_patch", patchText="*** Begin Patch\n*** Add File: src/app.py\n+new\n*** End Patch"),
        run("apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: src/app.py\n+new\n*** End Patch\nEOF"),
        calling("edit", filePath=PATH, oldString="", newString="new"),
        calling("mcp__files__write_file", path=PATH, content="new"),
        calling("str_replace_based_edit_tool", command="create", path=PATH, file_text="new"),
    ],
)
def test_every_way_of_retyping_the_whole_file_is_refused(call):
    assert "was cut from this conversation" in with_a_cut().refusal(call)


@pytest.mark.parametrize(
    "call",
    [
        write("/repo/pkg/src/app.py", "new"),
        write("app.py", "new"),
        edit(PATH, "    return total - 7"),
        run("echo more >> src/app.py"),
        run("python generate.py > src/app.py"),
        run("echo new | tee -a src/app.py"),
        run("cat > notes.md <<EOF\necho x > src/app.py\nEOF"),
        calling("str_replace_based_edit_tool", command="insert", path=PATH, insert_line=3, new_str="x"),
        read(PATH),
    ],
)
def test_calls_that_cannot_lose_the_cut_text_pass(call):
    assert with_a_cut().refusal(call) is None


def test_a_file_that_was_shown_by_the_shell_on_windows_is_guarded_under_any_spelling():
    talk = with_a_cut(run("cd /c/Work && cat App.py", SOURCE), directory="C:\\Work")
    assert talk.refusal(write("c:\\work\\app.py", "new"))


def pages_of(talk):
    original = Original(talk.id_of(1), "", READ.result)
    return [recall(f"{original.id}:{page}", page_of(original, page, PageSize(bytes=14_000))) for page in (1, 2)]


def halves():
    lines = SOURCE.split("\n")
    first = read(PATH, numbered("\n".join(lines[:400])) + "\n(Showing lines 1-400 of 801.)", limit=400)
    return [first, read(PATH, numbered("\n".join(lines[400:]), 401), offset=401)]


@pytest.mark.parametrize(
    "fetches",
    [
        lambda talk: [recall(talk.id_of(1), READ.result)],
        lambda talk: [READ],
        lambda talk: [run("cat src/app.py", SOURCE)],
        lambda talk: [run("cat src/app.py", "cat: src/app.py: No such file or directory", Status.FAILED)],
        pages_of,
        lambda talk: halves(),
    ],
    ids=["recall", "read", "cat", "deleted", "two pages", "two halves"],
)
def test_the_same_write_passes_once_all_of_the_text_is_back_and_not_before(fetches):
    talk = with_a_cut()
    *most, last = fetches(talk)
    assert then(talk, *most).refusal(write(PATH, "new"))
    assert then(talk, last).refusal(write(PATH, "new")) is None


@pytest.mark.parametrize(
    "fetch",
    [
        lambda talk: read(PATH, "File unchanged since last read."),
        lambda talk: recall(talk.id_of(1), "The original is not in this session's stored history."),
        lambda talk: run("head -50 src/app.py", SOURCE[:1200]),
    ],
    ids=["unchanged", "gone", "head"],
)
def test_an_answer_without_the_text_does_not_lift_the_guard(fetch):
    talk = with_a_cut()
    assert then(talk, fetch(talk)).refusal(write(PATH, "new"))


@pytest.mark.parametrize(
    "carrying",
    [
        lambda marker: calling("edit", filePath="b.py", oldString="a", newString=f"a\n{marker}"),
        lambda marker: calling("edit", path="b.py", edits=[{"oldText": "a", "newText": marker}]),
        lambda marker: calling("apply_patch", patchText=f"*** Update File: b.py\n@@\n-a\n+{marker}"),
        lambda marker: write("b.py", "# " + marker.replace("this call ran; ", "")),
        lambda marker: calling("push", files=[{"path": "b.py", "content": marker}]),
        lambda marker: run('echo "' + marker.replace('"', '\\"') + '" >> b.py'),
        lambda marker: run(f"python - <<EOF\nopen('b.py', 'w').write('''{marker}''')\nEOF"),
    ],
)
def test_a_marker_of_this_session_is_refused_and_one_like_it_is_not(carrying):
    talk = with_a_cut()
    marker = talk.sent(1).rpartition("\n")[2]
    assert "marker" in talk.refusal(carrying(marker))
    assert talk.refusal(carrying(marker.replace(talk.id_of(1), "0123abcd"))) is None


def test_a_marker_may_be_searched_for_and_taken_out_of_a_file():
    talk = with_a_cut()
    marker = talk.sent(1).rpartition("\n")[2]
    assert talk.refusal(run(f"grep -rF '{marker}' . 2>/dev/null")) is None
    assert talk.refusal(edit("b.py", marker)) is None
    assert talk.refusal(calling("apply_patch", patchText=f"*** Update File: b.py\n-{marker}\n+a")) is None


@pytest.mark.parametrize("marks", [True, False])
def test_an_outline_is_refused_in_another_file_too_and_the_real_text_is_not(marks):
    talk = with_a_cut()
    assert talk.sent(1).count(GAP) > 3
    assert talk.refusal(write("copy.py", as_seen(talk, marks=marks).rpartition("\n")[0]))
    assert talk.refusal(write("copy.py", SOURCE)) is None


@pytest.mark.parametrize(("between", "refused"), [(read("b.py", "b"), False), (run("black .", "Done."), True)])
def test_an_earlier_whole_read_makes_up_for_a_cut_one_unless_the_file_may_have_changed(between, refused):
    talk = Talk(directory="/repo", protect="read")
    for call in (READ, between, run("sed -n 1,700p src/app.py", SOURCE[:18_000])):
        talk.step(call)
    talk.much_later()
    assert talk.is_whole(1) and talk.is_truncated(3)
    assert bool(talk.refusal(write(PATH, "new"))) is refused


def test_without_recall_the_refusal_names_only_reading_again():
    refusal = with_a_cut(abilities=Abilities()).refusal(write(PATH, "new"))
    assert "read the whole file again" in refusal and "jev_recall" not in refusal


def test_a_worker_that_has_just_started_guards_from_the_ledger():
    talk = with_a_cut()
    fresh = Session("test", Abilities(recall=True), "/repo")
    fresh.update(talk.messages)
    assert talk.engine.refusal(fresh, write(PATH, "new"))


def test_where_the_host_stores_cuts_the_markers_in_its_history_are_enough():
    cut = with_a_cut()
    talk = Talk(abilities=Abilities(recall=True, stores_cuts=True), directory="/repo")
    talk.step(make_call("read", Kind.READ, READ.input, Status.OK, cut.sent(1)))
    talk.step(tool("grep", Kind.SEARCH), replace(READ, status=Status.FAILED))
    assert cut.id_of(1) in then(talk).refusal(write(PATH, "new"))
    assert then(talk, recall(cut.id_of(1), READ.result)).refusal(write(PATH, "new")) is None
