"""The command that writes what an app ships with."""

from dataclasses import replace

import click

from hushtally.cli.options import load, say
from hushtally.errors import UsageError

_ENDINGS = {"python": ".py", "typescript": ".ts", "go": ".go", "java": ".java"}


@click.command()
@click.argument("config_path", metavar="CONFIG", required=False)
@click.option(
    "--out",
    metavar="FILE",
    help="Write to this file instead of standard output. Its name must end in .json, or as a "
    "notice's or module's does. An existing file is replaced.",
)
@click.option(
    "--metric",
    "names",
    multiple=True,
    help="Include only this metric. Repeat the option for several.",
)
@click.option(
    "--language",
    type=click.Choice(list(_ENDINGS)),
    help="Print a module instead, with the manifest inside and typed calls for each metric.",
)
@click.option(
    "--notice", is_flag=True, help="Print a sample notice for the app's users instead, in Markdown."
)
@click.option(
    "--schema", is_flag=True, help="Print the manifest's JSON Schema instead. It takes no CONFIG."
)
def manifest(
    config_path: str | None,
    out: str | None,
    names: tuple[str, ...],
    language: str | None,
    notice: bool,
    schema: bool,
) -> None:
    """Print the JSON that an app ships with and gives to its client library.

    It holds each metric's public parameters and nothing of the server's. This needs no ledger and
    no files of candidates.
    """
    from hushtally import storage
    from hushtally.manifest.document import manifest_schema

    if language and notice:
        raise UsageError("the notice is the same in every language; give --notice or --language")
    # A mistake in --out must not replace the ledger or the configuration.
    endings = (".md", ".txt") if notice else (_ENDINGS[language] if language else ".json",)
    if out is not None and not out.lower().endswith(endings):
        raise UsageError(f"--out is {out!r}; give a name that ends in {' or '.join(endings)}")
    if schema and (config_path or names or language or notice):
        raise UsageError("the schema is the same for every configuration; give --schema alone")
    if schema:
        content = manifest_schema()
    elif config_path:
        content = _content(config_path, names, language, notice)
    else:
        raise UsageError("CONFIG is missing; name a configuration file, or give --schema")
    if out:
        storage.write(out, content)
        say(f"wrote {out}")
    else:
        click.echo(content, nl=False)


def _content(
    config_path: str, names: tuple[str, ...], language: str | None, as_notice: bool
) -> bytes:
    from hushtally.base.json_text import to_json
    from hushtally.manifest.document import manifest_of
    from hushtally.manifest.notice import notice_of
    from hushtally.manifest.typed_module import typed_module

    config = load(config_path, candidates=False)
    if names:
        config = replace(config, metrics={name: config.metric(name) for name in names})
    if language:
        return typed_module(config, language)
    return notice_of(config).encode() if as_notice else to_json(manifest_of(config))
