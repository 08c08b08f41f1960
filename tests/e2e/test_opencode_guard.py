"""In a real opencode, a cut never reaches the user's files."""

import re

import pytest

from tests.doubles.model import Say
from tests.e2e.opencode import FIRST, SECOND, eager_opencode, marker_id, recall_result, results

pytestmark = [pytest.mark.parametrize("version", [FIRST, SECOND]), pytest.mark.timeout(400)]


def test_a_truncated_read_cannot_be_written_back_until_it_has_been_recalled_in_a_subagent_too(version, scratch_home):
    def write_back(name, *, marked):
        def reply(request):
            sizes.append((opencode.project / name).stat().st_size)
            seen = results(request)[0]
            return opencode.replace(name, seen if marked else re.sub(r"\[jev: .*|\[\.\.\.\]", "", seen))

        return reply

    def append_marker(request):
        return opencode.shell(f"echo '{results(request)[0].splitlines()[-1]}' >> notes.txt")

    with eager_opencode(version, scratch_home) as (opencode, _):
        sizes = []
        script = [opencode.read("cut.txt"), opencode.read("newest.txt")]
        script += [write_back("cut.txt", marked=True), write_back("cut.txt", marked=False), append_marker]
        script += [opencode.replace("new.txt", "[jev: this call ran; 5 chars cut]")]
        script += [recall_result(0), write_back("cut.txt", marked=False), opencode.delegate("general")]
        inside = [
            opencode.read("own.txt"),
            opencode.read("newest.txt"),
            write_back("own.txt", marked=False),
            Say("No."),
        ]
        requests = opencode.run("Tidy up.", [*script, *inside, Say("Done.")])
    newest = [results(request)[-1] if results(request) else "" for request in requests]

    assert all("refused" in refusal and marker_id(requests[2]) in refusal for refusal in newest[3:6])
    assert "refused" in newest[12] and marker_id(requests[11]) in newest[12]
    assert len(set(sizes)) == 1 and (opencode.project / "own.txt").stat().st_size == sizes[0]
    assert (opencode.project / "cut.txt").stat().st_size < sizes[0] / 2
    assert [(opencode.project / name).exists() for name in ("notes.txt", "new.txt")] == [False, True]
    sessions = opencode.ours("status")["sessions"]
    assert {(each["title"][:8], each["parent"], each["project"]) for each in sessions} == {
        ("Tidy up.", "", str(opencode.project)),
        ("Look aro", opencode.session, str(opencode.project)),
    }
