"""A command's help: examples and common flags, or every flag."""

import argparse
import copy
import inspect
import re
import textwrap

from ._examples import COMMON, EXAMPLES


def _brief(action: argparse.Action) -> argparse.Action:
    """An option with only its main flags and the first sentence of its help."""
    brief = copy.copy(action)
    flags = action.option_strings
    short = [flag for flag in flags if not flag.startswith("--")]
    negated = isinstance(action, argparse.BooleanOptionalAction)
    brief.option_strings = [*short[:1], *flags[: 1 + negated]]
    first, *rest = re.split(r"(?<=\.) ", action.help or "")
    brief.help = " ".join([first, *(text for text in rest if text.startswith("Default "))])
    return brief


class _Formatter(argparse.HelpFormatter):
    def _format_action_invocation(self, action: argparse.Action) -> str:
        """Gives a flag's value once, after its last spelling."""
        if not action.option_strings or action.nargs == 0:
            return super()._format_action_invocation(action)
        value = self._format_args(action, action.dest.upper())
        return f"{', '.join(action.option_strings)} {value}"


def text(parser: argparse.ArgumentParser, everything: bool) -> str:
    name = parser.prog.partition(" ")[2]
    positional, own, *groups = parser._action_groups
    sections = [("arguments", positional._group_actions)]
    flags = [a for a in own._group_actions if a.dest not in ("help", "help_all")]
    commands = [group for group in groups if group.title == "commands"]
    options = [a for group in groups if group not in commands for a in group._group_actions]
    common = [a for a in options if everything or a.dest in COMMON.get(name, "").split()]
    if everything:
        sections += [("flags", flags), *((g.title or "", g._group_actions) for g in groups)]
    else:
        sections += [("commands", group._group_actions) for group in commands]
        sections += [("flags", [*flags, *map(_brief, common)])]

    needed = [a for a in parser._actions if a.required or not a.option_strings]
    usage = _Formatter(parser.prog)
    usage.add_usage(None, needed, [])
    body = _Formatter(parser.prog, max_help_position=28)
    for title, actions in sections:
        body.start_section(title)
        body.add_arguments(actions)
        body.end_section()
    if more := len(options) - len(common):
        body.add_text(f"`{parser.prog} --help-all` has {more} more.")
    examples = textwrap.indent(inspect.cleandoc(EXAMPLES[name]).rstrip(), "  ")
    return (
        f"{parser.description}\n\nexamples:\n{examples}\n\n"
        f"{usage.format_help().rstrip()} [flags]\n\n{body.format_help()}"
    )
