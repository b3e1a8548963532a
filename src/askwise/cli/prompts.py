"""What a person is shown when asked for a column in the terminal."""

from askwise._utils.arrays import Record
from askwise.schema.table import TableSchema

_MOST_CHOICES = 12


def prompts_of(schema: TableSchema) -> dict[str, str]:
    """For each column of the user's table, its name with the answers or the unit that it takes."""
    described = schema.describe()
    prompts = {}
    for source, columns in schema.sources.items():
        if (compound := schema.compounds.get(source)) is None:
            hint = _hint(described[columns[0]])
        elif compound.choices:
            hint = (
                f" [none, or any of {_listed(compound.labels or compound.choices, compound.separator + ' ')}]"
            )
        else:
            hint = " [two numbers, as in 120/80]"
        prompts[source] = "".join(filter(str.isprintable, f"{source}{hint}: "))
    return prompts


def _hint(column: Record) -> str:
    choices = [str(choice) for choice in column.get("categories") or column.get("declined") or []]
    for position, code in enumerate(column.get("codes", [])):
        if not choices[position].startswith(str(code)):
            choices[position] = f"{code}={choices[position]}"
    unit = f" ({column['unit']})" if "unit" in column else ""
    if not choices:
        return unit
    other_than_a_value = "" if "categories" in column else "or "
    return f"{unit} [{other_than_a_value}{_listed(choices, ' / ')}]"


def _listed(choices: list[str], separator: str) -> str:
    more = ["..."] if len(choices) > _MOST_CHOICES else []
    return separator.join(choices[:_MOST_CHOICES] + more)
