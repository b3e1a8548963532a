"""A protocol as a flowchart, with figures from recorded cases."""

from dataclasses import dataclass
from typing import Self

from askwise._store.fitted import Fitted
from askwise.export.flowchart.drawing import Box, boxes_of, cropped_svg, page_svg
from askwise.export.flowchart.phrases import Phrases
from askwise.export.forms.document import document_of
from askwise.tasks.labelled import LabelledCases

__all__ = ["Box", "Flowchart"]


@dataclass(frozen=True)
class Flowchart:
    root: Box
    phrases: Phrases

    @classmethod
    def of(cls, protocol: Fitted, data: LabelledCases) -> Self:
        phrases = Phrases(document_of(protocol))
        return cls(boxes_of(protocol, phrases, data), phrases)

    @property
    def svg(self) -> str:
        """The chart alone, as tall as it needs to be."""
        return cropped_svg(self.root, self.phrases.legend())

    def page(self, cases: str) -> str:
        """An A4 page to print and sign. `cases` says which cases the figures are from."""
        heading = self.phrases.heading(self.root.figures, cases)
        return page_svg(self.root, heading, self.phrases.legend() + self.phrases.signature())
