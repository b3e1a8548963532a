"""A fitted policy as a protocol: a small tree that people can read, sign and run anywhere.

`distillation` grows it, `losses` measures what it loses, and `forms` and `flowchart` write it out.
"""

from askwise.export.exporting import Exported, export, sketch
from askwise.export.flowchart import Box, Flowchart

__all__ = ["Box", "Exported", "Flowchart", "export", "sketch"]
