"""Check the host, shim, worker, settings and judge, and say how to fix each."""

import argparse

from bridge.cli.checks.records import check_records
from bridge.cli.checks.settings import check_judge, check_settings
from bridge.cli.checks.shims import check_shims
from bridge.cli.terminal import say, show_json
from bridge.hosts.installing import require_home
from jev_transform.config.environment import load_settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")


def run(arguments: argparse.Namespace) -> int:
    require_home()
    settings, complaints = load_settings()
    findings = [*check_settings(settings, complaints), *check_shims(), check_judge(settings), *check_records(settings)]
    problems = sum(finding.status == "problem" for finding in findings)
    if arguments.json:
        show_json({"ok": not problems, "findings": findings})
    else:
        width = max(len(finding.subject) for finding in findings)
        for finding in findings:
            say(f"{finding.status:7}  {finding.subject:{width}}  {finding.text}")
            if finding.fix:
                say(f"{'':7}  {'':{width}}  Fix: {finding.fix}")
        say(f"{problems} problem(s) found." if problems else "No problem found.")
    return 1 if problems else 0
