import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jev_transform.config.settings import Settings
from jev_transform.sessions.cuts import Abilities
from jev_transform.sessions.session import Session
from jev_transform.text.excerpts import LEAST_OUTLINE_CHARS, excerpt
from jev_transform.text.status_notes import LABEL
from jev_transform.transcript.markers import GAP, missing_in
from jev_transform.transcript.messages import Kind, Message
from jev_transform.tuning import Tuning
from tests.jev_transform.builders import filler, numbered, read, run, tool
from tests.jev_transform.text.lines import FAILURES, LINES, is_subsequence, progress


def cut(call, budget=0, head_chars=300, later=()):
    session = Session("test", Abilities())
    session.update([Message(role="assistant", calls=(each,)) for each in (call, *later)])
    tuning = Tuning(settings=Settings(truncate_head_chars=head_chars))
    return excerpt(session.history.entries[0], session.signals, budget, "0123abcd", tuning)


@given(
    st.lists(LINES, max_size=60),
    st.sampled_from([lambda text: read("a.py", text), lambda text: read("a.md", text), lambda text: run("make", text)]),
    st.integers(0, 2000),
    st.sampled_from([0, 1, 40, 300]),
)
def test_after_the_head_every_kept_line_is_a_line_of_the_original_in_order_with_gaps_marked(lines, make, budget, chars):
    original = "\n".join(["start", *lines])
    *kept, marker = cut(make(original), budget, chars).split("\n")
    assert marker.startswith("[jev: this call ran")
    kept = [line for line in kept if line != LABEL]
    stretches = "\n".join(["", *kept, ""]).split(f"\n{GAP}\n")
    assert original.startswith(stretches[0][1:].removesuffix("\n"))
    assert all(f"\n{each.removesuffix(chr(10))}\n" in f"\n{original}\n" for each in stretches[1:] if each)
    assert is_subsequence([line for line in kept if line != GAP], original.split("\n"))


@settings(max_examples=30, deadline=None)
@given(st.integers(0, 5000), st.sampled_from(FAILURES), st.integers(0, 3))
def test_failure_line_anywhere_in_5000_lines_of_progress_survives_truncation(at, failure, style):
    lines = progress(5000, style)
    lines.insert(at, failure)
    kept = cut(run("make test", "\n".join(lines))).split("\n")
    assert failure in kept
    assert lines[-1] in kept
    assert len(kept) < 40


@pytest.mark.parametrize("before", ["\x1b[32mfine\x1b[0m", "İSTANBUL İZMİR"])
@pytest.mark.parametrize("failure", [*FAILURES, "\x1b[32m.\x1b[0m\x1b[31mF\x1b[0m..."])
def test_failure_is_found_after_lines_that_change_their_length_without_colours_or_in_lower_case(before, failure):
    lines = [*[before] * 200, failure, *progress(200, 0)]
    assert failure in cut(run("make test", "\n".join(lines))).split("\n")


def test_first_line_that_is_far_too_long_is_the_only_one_ever_cut_short():
    assert cut(run("curl x", "a" * 5000)).startswith("a" * 300 + f"{GAP}\n[jev")
    assert cut(run("curl x", "ok\n" + "a" * 5000)).startswith("ok\n[jev")


def test_search_hit_keeps_the_name_of_its_file():
    hits = "a.py:\n" + "  Line 1: nothing of note\n" * 40 + "\nb.py:\n  Line 2: nor here\n  Line 7: rare_name = 1\n"
    kept = cut(tool("grep", Kind.SEARCH, hits), budget=100).split("\n")
    assert kept[-5:-1] == [GAP, "b.py:", GAP, "  Line 7: rare_name = 1"]


def test_diff_that_mentions_errors_is_not_taken_for_a_failing_run():
    assert "raise" not in cut(run("git diff", filler(200) + "+    raise ValueError('error')\n" + filler(200)))


SOURCE = numbered(
    filler(100)
    + "def load_settings(path):\n    total = 1\n    return parse_values(path)\n\nclass Loader:\n"
    + filler(500)
)


def test_outline_keeps_declarations_and_new_names_with_their_line_numbers():
    assert cut(read("a.py", SOURCE), budget=500).split("\n")[-7:-1] == [
        GAP,
        "11: def load_settings(path):",
        GAP,
        "13:     return parse_values(path)",
        GAP,
        "15: class Loader:",
    ]


def test_small_budget_goes_to_the_declaration_first():
    longer = SOURCE.replace("(path)", "(path, one, two)")
    text = cut(read("a.py", longer), budget=LEAST_OUTLINE_CHARS)
    assert "load_settings" in text
    assert "parse_values" not in text


def test_line_whose_name_a_newer_result_repeats_is_the_first_to_go():
    text = cut(read("a.py", SOURCE), budget=500, later=[tool("grep", Kind.SEARCH, "b.py:3: parse_values(x)")])
    assert "parse_values" not in text
    assert "load_settings" in text


def test_marker_counts_exactly_what_is_missing():
    text = cut(read("a.py", SOURCE), budget=500)
    kept = re.sub(r"\n\[(\.\.\.|jev: .*)\]", "", text)
    assert missing_in(text) == len(SOURCE) - len(kept)


HANDOFF = f"""# Hand-off
{filler(200)}
## Done
- Parser rewritten.

## Constraints
- Never change the public API,
  not even a default.
  - That includes the flags.

## Blockers
1. Staging is down.

## History
- Blocked: waiting for a key
- The old parser was slow.

**Next steps:**
- Port the tests.
"""


def test_status_document_keeps_its_constraints_blockers_and_next_steps_as_whole_historical_bullets():
    lines = cut(read("/repo/HANDOFF.md", numbered(HANDOFF))).split("\n")
    assert [line.partition(": ")[2] for line in lines[lines.index(LABEL) + 1 : -1] if line != GAP] == [
        "## Constraints",
        "- Never change the public API,",
        "  not even a default.",
        "  - That includes the flags.",
        "## Blockers",
        "1. Staging is down.",
        "- Blocked: waiting for a key",
        "**Next steps:**",
        "- Port the tests.",
    ]


def test_long_list_of_constraints_does_not_crowd_out_the_next_steps():
    text = filler(200) + "## Constraints\n" + "- a rule that must be kept\n" * 500 + "## Next steps\n- Ship it.\n"
    kept = cut(read("STATUS.md", text))
    assert "- Ship it." in kept
    assert len(kept) < 3200


def test_ordinary_document_gets_no_label():
    assert LABEL not in cut(read("README.md", filler(200) + "## Usage\n- Run it.\n" + filler(200)), budget=500)
