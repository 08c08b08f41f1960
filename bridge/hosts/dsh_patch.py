"""Our entry in the patch list that DeepSeek Harness applies to every profile.

The file is the user's, with comments and `!!js` tags, so it is edited by the line and never parsed and dumped.
The host does not start unless it holds a YAML list.
"""

from pathlib import Path

from jev_transform.errors import InputError

MODULE = "./plugins/jev-compaction/dsh/index.ts"
ENTRY = f"- insert: [{{id: jev-compaction, name: {MODULE}}}]"
EMPTY_LIST = "[]"


def set_entry(path: Path, wanted: bool) -> None:
    # Bytes that are not UTF-8 are written back as they were.
    before = path.read_text(encoding="utf-8-sig", errors="surrogateescape").split("\n") if path.exists() else []
    lines = _with_entry(before, path) if wanted else _without_entry(before, path)
    if lines == before:
        return
    if any(lines):
        path.write_text("\n".join(lines).rstrip("\n") + "\n", encoding="utf-8", errors="surrogateescape")
    else:
        path.unlink()


def _with_entry(lines: list[str], path: Path) -> list[str]:
    content = _content(lines)
    if any(MODULE in line for line in content):
        return lines
    if content == [EMPTY_LIST]:
        return [ENTRY if line.rstrip() == EMPTY_LIST else line for line in lines]
    if content and (not content[0].startswith("-") or "..." in content):
        raise InputError(f"{path} is not a plain YAML list, so it is left as it is. Add this entry to it: {ENTRY}")
    return [*(lines[:-1] if lines[-1:] == [""] else lines), ENTRY]


def _without_entry(lines: list[str], path: Path) -> list[str]:
    others = [line for line in lines if line.rstrip() != ENTRY]
    if any(MODULE in line for line in _content(others)):
        raise InputError(f"{path} names {MODULE} in an entry that we did not write. Remove it, and uninstall again.")
    only_comments = any(others) and not _content(others)
    return [EMPTY_LIST if line.rstrip() == ENTRY else line for line in lines] if only_comments else others


def _content(lines: list[str]) -> list[str]:
    return [line.rstrip() for line in lines if line.strip() not in ("", "---") and not line.lstrip().startswith("#")]
