"""`site`: keep the site's records in step with its servers."""

import click


@click.group()
def site() -> None:
    """Rename or retire nodes, and back up or restore the site."""
