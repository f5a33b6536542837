"""Reads Beam's options from a command line."""

import re
from argparse import ArgumentParser
from collections.abc import Sequence

from apache_beam.options.pipeline_options import PipelineOptions

from hushtally.errors import UsageError
from hushtally.runners.beam_internals import option_parser
from hushtally.runners.engines import is_dataflow, is_local

_SECRETS = ("s3_secret_access_key", "s3_session_token", "azure_connection_string")


def split_arguments(arguments: Sequence[str]) -> tuple[list[str], PipelineOptions]:
    """Separates input paths from Beam's options, and refuses an unknown option.

    Beam ignores an option that it does not know, so a mistyped --dry-run would spend the budget.
    """
    parser = option_parser()
    known, rest = parser.parse_known_args(arguments)
    inputs = [each for each in rest if not each.startswith("-")]
    local = is_local(known.runner)
    for flag in set(rest) - set(inputs):
        # A job server defines more options, which Python cannot know.
        ours = re.match(r"--(dry|allow|revis|relay|skip.[cm]|from|to\b)", flag)
        if local or ours or "=" not in flag:
            raise UsageError(f"no such option: {flag}; see --help")
    if known.dry_run and not is_dataflow(known.runner):
        raise UsageError("--dry_run is Dataflow's option; did you mean --dry-run?")
    if not local and (secrets := [name for name in _SECRETS if getattr(known, name, None)]):
        raise UsageError(
            f"--{secrets[0]} would be stored with the job, where others can read it; give the "
            "credentials in the environment, here and on every worker"
        )
    return inputs, PipelineOptions(_without_inputs(arguments, inputs, parser))


def _without_inputs(
    arguments: Sequence[str], inputs: list[str], parser: ArgumentParser
) -> list[str]:
    """Removes the inputs, but keeps an option's value that is spelled like one of them."""
    flags = list(arguments)
    for position in reversed(range(len(flags))):
        after_option = position and flags[position - 1].startswith("-")
        pair = flags[position - 1 : position + 1]
        if flags[position] in inputs and (
            not after_option or flags[position] in parser.parse_known_args(pair)[1]
        ):
            del flags[position]
    return flags
