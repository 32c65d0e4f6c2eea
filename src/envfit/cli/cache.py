"""`envfit cache`."""

from __future__ import annotations

import click

from envfit.api.cache import DAYS, cache, prune_cache
from envfit.cli import base, options, output
from envfit.environments.space import size
from envfit.indexes.cache import Cache

_folder = click.option(
    "--cache-dir", metavar="DIR", help="The cache's folder. Default: the one that install uses."
)


def _show(found: Cache, as_json: bool) -> None:
    if as_json:
        output.json(found.to_json())
        return
    freed = "" if found.freed is None else f"Freed {size(found.freed)}. "
    output.line(f"{freed}{found.folder} holds {size(sum(found.sizes.values()))}.", bold=True)
    output.table((size(count), what) for what, count in found.sizes.items() if count)
    if found.under:
        output.paragraph(
            f"envfit also reads the shared cache {found.under}, which you cannot change."
        )
    if found.shared_with_uv:
        output.paragraph(
            f"Wheels are in {found.shared_with_uv}, which is also your own uv's cache. "
            "'uv cache clean' empties it."
        )


@click.group(
    "cache",
    cls=base.Group,
    invoke_without_command=True,
    epilog=options.examples("envfit cache", "envfit cache prune"),
)
@_folder
@options.as_json
@click.pass_context
def command(context: click.Context, cache_dir: str | None, as_json: bool) -> None:
    """Show where downloads are kept and their size, or prune them."""
    if context.invoked_subcommand is None:
        _show(cache(cache_dir), as_json)


@command.command("prune", epilog=options.examples("envfit cache prune --days 7"))
@click.option("--days", type=click.IntRange(0), default=DAYS, help=f"Default: {DAYS}.")
@click.option("--all", "everything", is_flag=True, help="Delete everything.")
@_folder
@options.as_json
@click.pass_context
def prune(
    context: click.Context, days: int, everything: bool, cache_dir: str | None, as_json: bool
) -> None:
    """Delete downloads that were not used recently. Environments keep working."""
    above = context.parent.params if context.parent else {}
    found = prune_cache(cache_dir or above["cache_dir"], days=0 if everything else days)
    _show(found, as_json or above["as_json"])
