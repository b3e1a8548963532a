"""`askwise ask`."""

from typing import Any

from askwise.cli.next import CaseId, Free, Known, Unavailable
from askwise.cli.options import ModelPath, json_from, with_policy


@with_policy
def ask(
    model: ModelPath,
    policy: dict[str, Any],
    known: Known = "{}",
    unavailable: Unavailable = None,
    free: Free = None,
    case_id: CaseId = None,
) -> None:
    """Interview one case in the terminal."""
    answers = json_from(known, "--known")

    from askwise._core import model_file
    from askwise.cli.interview import Interview

    interview = Interview(model_file.load(model), policy)
    interview.run(known=answers, unavailable=unavailable, free=free, case_id=case_id)
