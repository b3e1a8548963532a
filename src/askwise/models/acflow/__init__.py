"""`acflow`: dynamic feature acquisition with an arbitrary conditional flow (Li and Oliva 2020)."""

from askwise.models.acflow.model import ACFlow

METHOD = ACFlow
