"""Turns settings that have a host's own names into our variables. Complaints use the name that the user wrote."""

from collections.abc import Mapping

from jev_transform.config.settings import parse_settings
from jev_transform.privacy.masking import shareable


def translated(given: Mapping[str, str], table: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """`table` has our variable for each of the host's names. Of two names for one variable, the later row wins."""
    variables = {}
    complaints = [
        f"{shareable(name)} has no counterpart in jev-compaction, so it is ignored."
        for name in given
        if name not in table
    ]
    for name, variable in table.items():
        if name not in given:
            continue
        if mistakes := parse_settings({variable: given[name]})[1]:
            accepted = mistakes[0].removeprefix(variable).partition(";")[0]
            complaints.append(f"{name}{accepted}, so it is ignored.")
        else:
            variables[variable] = given[name]
    return variables, complaints
