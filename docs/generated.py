"""A MkDocs hook that fills the reference with the options, stop reasons and commands of the source."""

import click
import typer

from askwise.cli import app
from askwise.policy.option_schema import FIELDS
from askwise.policy.stops import REASONS


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def commands():
    sections = []
    for name, command in typer.main.get_command(app).commands.items():
        usage = command.get_help(click.Context(command, info_name=f"askwise {name}", terminal_width=100))
        sections.append(f"### askwise {name}\n\n```text\n{usage}\n```")
    return "\n\n".join(sections)


def on_page_markdown(markdown, **_):
    parts = {
        "<!-- policy options -->": table(
            ["Option", "Meaning"], [[f"`{name}`", field.description] for name, field in FIELDS.items()]
        ),
        "<!-- stop reasons -->": table(
            ["`stop`", "The case ended because"], [[f"`{name}`", words] for name, words in REASONS.items()]
        ),
        "<!-- commands -->": commands(),
    }
    for mark, text in parts.items():
        markdown = markdown.replace(mark, text)
    return markdown
