import pytest
from databases import duckdb_database, postgres_database, sqlite_database
from protocols import awkward_export, random_export


@pytest.fixture(scope="session")
def exports(tmp_path_factory):
    """exports(kind): a protocol in every form, made once. A number is the seed of a random catalog."""
    made = {}

    def export_of(kind):
        if kind not in made:
            make = awkward_export if isinstance(kind, str) else random_export
            made[kind] = make(kind, tmp_path_factory.mktemp(str(kind)))
        return made[kind]

    return export_of


@pytest.fixture(params=["classes", "zones", "number", "several"])
def export(request, exports):
    return exports(request.param)


@pytest.fixture(scope="session", params=[sqlite_database, duckdb_database, postgres_database])
def database(request):
    with request.param() as opened:
        yield opened
