import json

import click


@click.command()
def command() -> None:
    """Print the JSON schema of case files, for editors.

    Save it, and start a case file with `# yaml-language-server: $schema=case.schema.json`.
    """
    from shardcase.case import json_schema

    click.echo(json.dumps(json_schema(), indent=2))
