"""An exported protocol as a model. It is made by `askwise.export`, and is no method that can be fitted."""

from askwise.models._protocol.model import Protocol, markers_of
from askwise.models._protocol.nodes import Node
from askwise.models._protocol.scores import ClassScore, NumberScore, Score, Term

__all__ = ["ClassScore", "Node", "NumberScore", "Protocol", "Score", "Term", "markers_of"]
