"""Lines of output for the property tests of excerpts and shaping."""

from hypothesis import strategies as st

_PROGRESS = [
    "tests/test_errors.py::test_error_{0} PASSED [ {1}%]",
    "   Compiling thiserror-{0} v1.{1}.0",
    "  ✓ reports an error for case {0} ({1} ms)",
    "[{0}/5000] ====================> {1}%",
]
FAILURES = [
    "tests/test_errors.py::test_error_77 FAILED [ 41%]",
    "tests/test_errors.py::test_error_78 ERROR [ 41%]",
    "tests/test_errors.py ....................F........... [ 41%]",
    "error[E0308]: mismatched types",
    "   Compiling thiserror-9 v1.0.0: error: linker exited",
    "npm ERR! code ERESOLVE",
    "\x1b[31mFAIL\x1b[0m src/app.test.ts",
    "  ✗ reports an error for case 9 (3 ms)",
    "TypeError: x is undefined",
    "[77/5000] ====================> 3% download failed",
]

LINES = st.one_of(
    st.text(st.characters(codec="utf-8", exclude_characters="\n"), max_size=80),
    st.sampled_from([*FAILURES, "", "## Next steps", "- do it", "  and more", "def some_function():", "x" * 900]),
    st.builds(str.format, st.sampled_from(_PROGRESS), st.integers(0, 99), st.integers(0, 99)),
)


def progress(count, style=0):
    return [_PROGRESS[style].format(number, number * 100 // count) for number in range(count)]


def is_subsequence(kept, original):
    rest = iter(original)
    return all(line in rest for line in kept)
