"""The names that pickled models refer to, which must therefore stay."""

from askwise._core import fitted, migration
from askwise._utils.arrays import Record


class Fitted:
    """A pickle of format 1 holds a record and names `askwise.fitted.Fitted.from_record`."""

    @staticmethod
    def from_record(record: Record) -> fitted.Fitted:
        return fitted.Fitted.from_record(migration.upgraded(record, version=1))
