"""A pickle of format 1 calls `askwise.fitted.Fitted.from_record`, so that name must stay."""

from types import SimpleNamespace

from askwise._core import fitted, migration
from askwise._utils.arrays import Record


def _from_format_1(record: Record) -> fitted.Fitted:
    return fitted.Fitted.from_record(migration.upgraded(record, version=1))


Fitted = SimpleNamespace(from_record=_from_format_1)
