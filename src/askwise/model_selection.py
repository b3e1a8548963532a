"""Lets scikit-learn's searches score a policy, where they would otherwise score `predict` on every column."""

from dataclasses import dataclass
from typing import Any, Self

from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from askwise._output.results import checked_replay
from askwise.errors import AskwiseError, listing, suggestion
from askwise.estimators import Classifier, Regressor
from askwise.evaluation.metrics import METRICS, Scorer
from askwise.policy.option_schema import checked
from askwise.policy.options import Policy
from askwise.tasks import Task
from askwise.tasks.labelled import LabelledCases

_SIGNS = {name: metric.sign for name, metric in METRICS.items()} | {"cost": -1}


def scorer(metric: str, **policy: Any) -> "PolicyScorer":
    """Make a `scoring` argument that scores what a policy achieves with the items that it buys.

    Parameters
    ----------
    metric : str
        "cost", or a metric of `evaluate` such as "accuracy", "auroc" or "rmse". As scikit-learn expects,
        more is better, so an error or a cost comes with a minus sign.
    **policy
        The policy options, such as `budget` or `confidence`.

    Returns
    -------
    callable
        It takes a fitted estimator, or a pipeline that ends in one, then `X`, `y` and `sample_weight`.

    Examples
    --------
    >>> import askwise
    >>> from sklearn.model_selection import cross_val_score
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]] * 50
    >>> y = [0, 0, 0, 1] * 50
    >>> model = askwise.Classifier(method="tree", baseline=False)
    >>> cross_val_score(model, X, y, cv=2, scoring=askwise.scorer("cost", budget=1))
    array([-1., -1.])
    """
    if not isinstance(metric, str) or metric not in _SIGNS:
        raise AskwiseError(f"There is no metric {metric!r:.40}. {suggestion(metric, _SIGNS)}", ("metric",))
    checked(policy)
    return PolicyScorer(metric, policy)


@dataclass
class PolicyScorer:
    metric: str
    policy: dict[str, Any]
    weights_request: bool | str | None = True
    """Whether scikit-learn routes `sample_weight` here, or the name under which it is passed."""

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        self.weights_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=self.weights_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """Without routing, scikit-learn's searches ask a scorer this before they pass it weights."""
        return True

    def __call__(self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        while isinstance(estimator, Pipeline):
            X = estimator[:-1].transform(X) if len(estimator) > 1 else X
            estimator = estimator[-1]
        if not isinstance(estimator, Classifier | Regressor):
            kind = type(estimator).__name__
            raise AskwiseError(f"askwise.scorer scores the policy of an askwise model, and this is a {kind}.")
        fitted = estimator._fitted
        policy = fitted.policy(self.policy)
        cases = fitted.labelled(X, y, sample_weight)
        measure = self._measure(fitted.task, cases, policy)
        outcome = checked_replay(fitted, fitted.batches(cases.data, policy), policy)
        (value,) = measure.of_outcome(outcome)[self.metric]
        return _SIGNS[self.metric] * float(value)

    def _measure(self, task: Task, cases: LabelledCases, policy: Policy) -> Scorer:
        # A report leaves AUROC out for several classes of like size, unless it is asked for.
        measure = Scorer.on(cases, task, policy, "auroc" if self.metric == "auroc" else None, resamples=0)
        available = [*measure.names, "cost"]
        if self.metric not in available:
            raise AskwiseError(
                f"There is no metric {self.metric!r} for these cases. Choose from {listing(available)}.",
                ("metric",),
            )
        return measure
