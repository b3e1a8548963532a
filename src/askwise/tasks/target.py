"""Former names, until their callers have moved to `askwise.tasks`."""

from typing import Any

from askwise.tasks import ClassTask, infer_task, looks_numeric, recorded_rows, task_from_record

__all__ = ["Target", "looks_numeric"]


class Target:
    infer = staticmethod(infer_task)
    recorded = staticmethod(recorded_rows)
    from_record = staticmethod(task_from_record)

    def __new__(cls, name: str, classes: Any) -> Any:
        return ClassTask(name, classes)
