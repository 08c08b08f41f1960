"""The `doctor` command."""

import argparse

from bridge.cli.checks.launchers import check_launchers
from bridge.cli.checks.records import IN_USE, check_records
from bridge.cli.checks.settings import check_judge, check_settings, is_default
from bridge.cli.checks.shims import check_shims
from bridge.cli.terminal import say, show_json
from bridge.install import require_home
from bridge.reports.wording import counted
from jev_transform.config.environment import load_settings

ORDER = ("problem", "note", "ok")


def configure_doctor(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.add_argument("--all", action="store_true", help="also list the settings that have their default")


def doctor_command(arguments: argparse.Namespace) -> int:
    """Check that pruning is set up and working, and say how to fix what is not."""
    require_home()
    settings, complaints = load_settings()
    launchers = list(check_launchers())
    records = list(check_records(settings))
    needs_no_plugin = any(each.status == "ok" for each in launchers) or any(each.subject == IN_USE for each in records)
    findings = [*check_shims(can_launch=needs_no_plugin), *launchers]
    findings += [check_judge(settings), *records, *check_settings(settings, complaints)]
    problems = sum(finding.status == "problem" for finding in findings)
    if arguments.json:
        show_json({"ok": not problems, "findings": findings})
    else:
        shown = [each for each in findings if arguments.all or not is_default(each)]
        width = max(len(finding.subject) for finding in shown)
        for finding in sorted(shown, key=lambda each: ORDER.index(each.status)):
            say(f"{finding.status:7}  {finding.subject:{width}}  {finding.text}")
            if finding.fix:
                say(f"{'':7}  {'':{width}}  Fix: {finding.fix}")
        if len(shown) < len(findings):
            say(f"{len(findings) - len(shown)} settings have their default. `doctor --all` lists them.")
        say(f"{counted(problems, 'problem')} found." if problems else "No problem found.")
    return 1 if problems else 0
