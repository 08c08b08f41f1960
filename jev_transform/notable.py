"""The lines of a command's output that a programmer looks for."""

import re

# Word boundaries keep `test_error_message PASSED` and the crate `thiserror` out.
_FAILURE = re.compile(
    r"""\b(?i:errors?|fail|failed|failures?|failing|fatal|panic|panicked|exception|traceback|denied
        |timed\ out|segmentation\ fault|aborted|killed|not\ found|not\ ok|cannot|unable\ to)\b
    | [a-z](?:Error|Exception)\b | \bERR! | [✗✘✖\u00d7❌] | ^E\ \ """,
    re.VERBOSE,
)
_WARNING = re.compile(r"\b(?i:warn|warnings?|deprecated|skipped|xfail|xpass|vulnerabilit\w{1,3})\b|[a-z]Warning\b")
_SUMMARY = re.compile(r"\b\d{1,9} (?:passed|passing|tests?|packages?)\b|^={3,200} .{1,200} ={3}")


def is_failure(line: str) -> bool:
    return _FAILURE.search(line) is not None


def is_notable(line: str) -> bool:
    return is_failure(line) or _WARNING.search(line) is not None or _SUMMARY.search(line) is not None
