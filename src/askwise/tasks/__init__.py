"""What is predicted, and all that differs between classes, a number and several targets."""

from askwise.tasks.base import Task
from askwise.tasks.classes import ClassTask
from askwise.tasks.inference import (
    has_several,
    infer_task,
    looks_numeric,
    recorded_rows,
    task_from_record,
    unnamed_task,
)
from askwise.tasks.number import NumberTask
from askwise.tasks.several import SeveralTasks

__all__ = [
    "ClassTask",
    "NumberTask",
    "SeveralTasks",
    "Task",
    "has_several",
    "infer_task",
    "looks_numeric",
    "recorded_rows",
    "task_from_record",
    "unnamed_task",
]
