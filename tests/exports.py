"""Writing files as other programs do, and reading them as `fit` does."""

from askwise.data.tables import Reading, read_table
from askwise.schema.table import TableSchema


def saved(folder, content, name="table.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def schema_of(path, codebook=None, **options):
    return TableSchema.infer(read_table(path, Reading(**options)), codebook)


def columns_of(schema):
    return {column["name"]: column for column in schema.describe()}
