import cProfile
import json
import pstats

import pytest
from msgspec.structs import replace

from jev_transform.evidence.quotes import unnumbered
from jev_transform.formats.dialects import ANY
from jev_transform.sessions.cuts import Abilities
from jev_transform.sessions.session import Session
from jev_transform.store import review
from jev_transform.store.ledger import Original
from jev_transform.store.recall import page_of
from jev_transform.transcript.calls import make_call
from jev_transform.transcript.history import title_of
from jev_transform.transcript.markers import GAP, PageSize
from jev_transform.transcript.messages import Kind, Status
from tests.jev_transform.builders import FixedJudge, Talk, edit, numbered, read, recall, run, source, tool, write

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
    return make_call(name, ANY.kind_of(name, arguments), arguments, Status.RUNNING)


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
        calling("write_file", target=PATH, body="new"),
        calling("writeFile", path=PATH, data="new\nlines"),
        calling("write_to_file", where="src/app.py", content="new"),
        *(
            run(f"{emptying} && {adding}")
            for emptying in (": > src/app.py", "> src/app.py", "truncate -s 0 src/app.py", "rm -f src/app.py")
            for adding in ("cat >> src/app.py <<'EOF'\nnew\nEOF", "echo new | tee -a src/app.py")
        ),
        run("cp /dev/null src/app.py\necho new >> src/app.py"),
        run("> src/app.py\necho new >> src/app.py"),
        run("cat > /tmp/new.py <<'EOF'\nnew\nEOF\nmv -f /tmp/new.py src/app.py"),
        run("cd src; cat /dev/null > app.py; echo new >> app.py"),
        run("Clear-Content src/app.py; Add-Content src/app.py 'new'"),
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
        run(": > other.py; echo more >> src/app.py"),
        run("sed s/a/b/ src/app.py > new.py && mv new.py src/app.py"),
        run("echo more >> src/app.py; rm src/app.py"),
        run("git show HEAD:src/app.py > src/app.py; echo more >> src/app.py"),
        calling("write_file", target=PATH, body="more", mode="append"),
        calling("write_file", target="other.py", body="new"),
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
        lambda talk: recall(talk.id_of(1), "The original is not in this session's stored history."),
        lambda talk: run("head -50 src/app.py", SOURCE[:1200]),
    ],
    ids=["gone", "head"],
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


@pytest.mark.parametrize(("later", "refused"), [(SOURCE, False), (SOURCE.replace("total", "amount"), True)])
def test_an_earlier_whole_read_makes_up_for_a_cut_one_only_if_it_has_the_same_text(later, refused):
    talk = Talk(directory="/repo", protect="read")
    for call in (READ, run("black .", "Done."), run("sed -n 1,700p src/app.py", "\n".join(later.split("\n")[:700]))):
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


def test_a_read_that_the_host_has_cleared_does_not_count_as_seen():
    talk, text = Talk(compaction_threshold=0), source(functions=900)
    talk.step(read("/repo/app.py", text))
    talk.much_later()
    talk.step(replace(read("/repo/app.py", text), cleared=True))
    talk.request()
    assert talk.is_truncated(1) and talk.refusal(write("/repo/app.py", "pass"))


def test_an_outline_that_closes_only_three_gaps_is_still_a_copy():
    talk, parts = Talk(), [f"def step_{number}():" for number in range(4)]
    stand_in = f"\n{GAP}\n".join(parts) + "\n[jev: this call ran; 9000 chars cut]"
    talk.session.abilities = Abilities(stores_cuts=True)
    talk.step(read("/repo/app.py", stand_in))
    talk.request()
    assert talk.refusal(write("/repo/other.py", "\n".join(parts)))
    assert not talk.refusal(write("/repo/other.py", "\n".join(parts[:3])))


@pytest.mark.parametrize(
    "command",
    [
        "# don't keep the old one\ncat > src/app.py <<'EOF'\nnew\nEOF",
        "echo new > src/app.py  # it's short",
        "{ echo one; echo two; } > src/app.py",
        "(echo one; echo two) > src/app.py",
        "{ echo one; echo two; } | tee src/app.py",
        "for line in a b; do echo $line; done > src/app.py",
        "bash -c 'echo new > src/app.py'",
        'sh -lc "cd src && printf new > app.py"',
        "bash <<'OUTER'\necho new > src/app.py\nOUTER",
        "eval 'echo new > src/app.py'",
        "LC_ALL=C echo new > src/app.py",
        "env A=1 timeout 5 /bin/echo new 1> src/app.py",
        "echo new | sudo -u me tee src/app.py > /dev/null",
        "> src/app.py echo new",
        "cat > src/app.py <<< 'new'",
        "cat <<EOF > src/app.py && ls\nnew\nEOF",
        "cat > src/app.py <<EOF; ls\nnew\nEOF",
        "cat > a.txt <<A\nit's\nA\ncat > src/app.py <<B\nnew\nB",
        "echo new | dd of=src/app.py",
        "cp /dev/stdin src/app.py <<EOF\nnew\nEOF",
        "Set-Content -Encoding utf8 -Value 'new' -Path src/app.py",
        "Set-Content -Force src/app.py 'new'",
        "@'\nit's new\n'@ | Out-File -Encoding utf8 src\\app.py",
        "New-Item -ItemType File -Force -Path src/app.py -Value 'new'",
        "pwsh -Command \"'new' | Set-Content src/app.py\"",
        "[IO.File]::WriteAllText('src/app.py', 'new')",
        "echo 日本語 > src/app.py",
    ],
)
def test_typed_text_is_followed_through_the_shells_syntax(command):
    assert with_a_cut().refusal(run(command))


@pytest.mark.parametrize(
    "call",
    [
        calling("store_blob", path=PATH, content="new"),
        calling("push_files", files=[{"path": "other.py", "content": "a"}, {"path": PATH, "content": "new"}]),
        calling("mcp__editor__put", filename=PATH, file_text="new"),
    ],
)
def test_a_tool_that_we_do_not_know_cannot_replace_the_file_either(call):
    assert with_a_cut().refusal(call)


@pytest.mark.parametrize(
    "call",
    [
        calling("write_file", path=PATH, content="new", mode="append"),
        calling("append_to_file", path=PATH, content="new"),
        run("Add-Content src/app.py 'new'"),
        calling("edit_file", path=PATH, start_line=3, end_line=5, content="new"),
        calling("replace_lines", path=PATH, lineRange=[3, 5], content="new"),
        calling("edit", path=PATH, line=0, new_text="new"),
        run("(cd docs && echo new > src/app.py)"),
        run("echo new > notes && make > src/app.py"),
        run("echo new 2> src/app.py"),
    ],
)
def test_an_append_or_an_edit_of_some_lines_passes(call):
    assert with_a_cut().refusal(call) is None


@pytest.mark.parametrize(
    "call",
    [
        run("rm src/app.py", "(no output)"),
        run("git mv src/app.py src/old.py", "(no output)"),
        run("rm -r src", "(no output)"),
        tool("move_file", Kind.OTHER, "Moved.", source=PATH, destination="/repo/old.py"),
        tool(
            "apply_patch", Kind.EDIT, "Done.", patchText="*** Begin Patch\n*** Delete File: src/app.py\n*** End Patch"
        ),
    ],
)
def test_a_file_that_was_moved_or_removed_needs_no_guard_unless_that_failed(call):
    assert then(with_a_cut(), call).refusal(write(PATH, "new")) is None
    assert then(with_a_cut(), replace(call, status=Status.FAILED)).refusal(write(PATH, "new"))


def test_a_file_that_the_disk_no_longer_has_needs_no_guard(tmp_path):
    (file := tmp_path / "app.py").write_text(SOURCE)
    talk = with_a_cut(read(str(file), numbered(SOURCE)), directory=str(tmp_path))
    assert talk.refusal(write("app.py", "new"))
    file.unlink()
    assert talk.refusal(write("app.py", "new")) is None


@pytest.mark.parametrize("wrapping", ["{}", "Error: {}", '{{"error": {{"message": "{}"}}}}'])
def test_a_refused_write_is_refused_again_in_a_format_with_no_flag_for_errors(wrapping):
    talk, call = with_a_cut(), write(PATH, "new")
    answered = make_call(call.tool, call.kind, call.input, Status.OK, wrapping.format(talk.refusal(call)))
    assert then(talk, answered).refusal(call) and then(talk, answered).refusal(call)
    assert then(talk, READ).refusal(call) is None


@pytest.mark.parametrize(
    "call",
    [
        tool("get_file_info", Kind.OTHER, "size: 20000", path="src/app.py"),
        tool("lsp", Kind.OTHER, "No problems.", filePath="src/app.py"),
        read("docs/src/app.py", "Another file."),
        read("src/app.py", "Error: permission denied"),
        run("wc -l src/app.py", "800 src/app.py"),
    ],
)
def test_a_call_that_only_names_the_file_does_not_lift_the_guard(call):
    talk = with_a_cut(read("src/app.py", SOURCE), directory="")
    assert then(talk, call).refusal(write("src/app.py", "new"))
    assert talk.refusal(write("docs/src/app.py", "new")) is None


@pytest.mark.parametrize(
    "again",
    [
        tool("open_document", Kind.OTHER, SOURCE, title="the app"),
        tool("mcp__files__get", Kind.OTHER, json.dumps({"text": f"\n{SOURCE}"}), id=7),
        run("git show HEAD:src/app.py", SOURCE),
        read(PATH, "changed = True", explanation="look again", start_line=None),
        read(PATH, "changed = True", style="plain"),
        read(PATH, f"FileNotFoundError: {PATH}"),
    ],
)
def test_the_guard_lifts_once_the_model_has_done_as_it_was_told_by_whatever_tool(again):
    talk, call = with_a_cut(), write(PATH, "new")
    refused = make_call(call.tool, call.kind, call.input, Status.FAILED, talk.refusal(call))
    assert then(talk, refused, again).refusal(call) is None


@pytest.mark.parametrize(
    "carrying",
    [
        lambda text: calling("update_page", page_id="42", content=text),
        lambda text: calling("send_email", to="ann@example.org", parts=[{"body": text}]),
        lambda text: calling("task", prompt=text),
        lambda text: calling("fetch", url="https://example.org", body=text),
        lambda text: run(f"gh issue create --body '{text.replace(chr(39), '')}'"),
    ],
)
@pytest.mark.parametrize("marks", [True, False])
def test_a_marker_or_a_stand_ins_lines_are_refused_wherever_they_are_bound(carrying, marks):
    talk = with_a_cut(read(PATH, SOURCE.replace("'", "")))
    assert talk.refusal(carrying(f"Hello,\n{as_seen(talk, marks=marks)}\nBye."))
    assert talk.refusal(carrying(SOURCE.replace("'", ""))) is None


@pytest.mark.parametrize("search", ["grep -F '{}' . > hits", "rg '{}' | tee hits", "git grep '{}' >> hits"])
def test_the_hits_of_a_search_for_a_marker_may_be_saved(search):
    talk = with_a_cut()
    assert talk.refusal(run(search.format(talk.sent(1).rpartition("\n")[2]))) is None


def test_a_restore_lifts_the_guard_as_the_refusal_says():
    talk = with_a_cut()
    assert "restoring the cut" in talk.refusal(write(PATH, "new"))
    review.restore(talk.engine.ledger, talk.id_of(1))
    assert talk.refusal(write(PATH, "new")) is None


@pytest.mark.parametrize(
    "reading", [lambda n: {"offset": n + 1, "limit": 40}, lambda n: {"pages": str(n)}, lambda n: {}]
)
def test_the_guards_work_grows_in_proportion_to_the_reads_of_one_file(reading):
    def functions_called(reads):
        talk = Talk(mode="eager", judge=FixedJudge((1, 0)), compaction_threshold=0)
        for number in range(reads):
            talk.step(read(PATH, source(f"s{number}", 10), **reading(number)))
        talk.idle()
        talk.request()
        with cProfile.Profile() as profile:
            assert talk.refusal(write(PATH, "new"))
        return pstats.Stats(profile).total_calls

    assert functions_called(400) < 12 * functions_called(40)


@pytest.mark.parametrize(
    "call",
    [
        tool("login", Kind.OTHER, username="bob", password="Zebra01xq"),
        tool("request", Kind.OTHER, url="https://example.org", headers={"X-Api-Key": "Zebra01xq"}),
        run(f"cd /{'deep/' * 18} && echo 'Zebra01xq' | docker login registry.example.org -u me --password-stdin"),
    ],
)
def test_a_title_is_masked_before_it_is_shortened(call):
    assert "Zebra" not in title_of(call) and "[masked]" in title_of(call)
