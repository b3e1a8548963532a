"""The scikit-learn estimators."""

import copy
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from askwise._fit import training
from askwise._fit.approved import read_for_predictor
from askwise._fit.history import read_history
from askwise._fit.parameters import Parameters
from askwise._live import acquisition
from askwise._live.account import start_of
from askwise._live.advice import Advice
from askwise._live.case import Case, advise, read_case
from askwise._output.description import catalog_rows, describe
from askwise._output.results import checked_replay, replay_table
from askwise._store.fitted import Fitted, read_model, write_model
from askwise._utils import progress
from askwise._utils.arrays import Floats
from askwise.errors import AskwiseError
from askwise.models import Method
from askwise.models.base import Model
from askwise.policy.table_checks import checked_batches, refuse_lacking
from askwise.policy.thresholds import decide
from askwise.schema.images import ImageSchema
from askwise.schema.table import TableSchema
from askwise.tasks.labelled import LabelledCases

if TYPE_CHECKING:
    from askwise.density import Density
    from askwise.evaluation.report import Report
    from askwise.monitoring import MonitorReport


class _Estimator(BaseEstimator):
    """Learns from past cases what to find out next, when to stop, and what the answer is.

    Parameters
    ----------
    catalog : path, DataFrame, list of dicts or dict, optional
        The price list. Without one, each column is an item of cost 1.
    method : str or subclass of `askwise.models.base.Model`
        "auto", "mixture", "dime", "acflow", "eddi", "panel", "tree", "vit", or a class of your own.
    horizon : int, optional
        The most items that a case is expected to use. Larger budgets still work.
    ordered : bool
        Whether the items are time steps, in the order of the catalog, with no going back.
    effort : float
        Scales the time spent on fitting.
    device : str
        Where networks are trained: "auto", "cpu", "cuda" or "mps".
    random_state : int
        The same seed gives the same model.
    patch : int, optional
        For images, the side of an item in pixels.
    options : dict, optional
        Settings of the method, or of how images are read.
    baseline : bool
        Whether to fit the simple rivals too, for `evaluate` to compare with: the fixed panel, which is the
        cascade when it stops early, and a decision tree.
    codebook : path, DataFrame or list of dicts, optional
        Each column's question, choices, range, unit and missing codes. It overrides what is inferred.
    target_weights : dict, optional
        With several targets, how much each one counts in an item's gain. The default is 1.
    metric : str, optional
        What `mean_cost` and the default policy get the best of: "accuracy" or "auroc" for classes, and "rmse"
        or "mae" for a number. The default is "auroc" where a class is rare, and otherwise the first.
    goal : dict, optional
        Arguments of `calibrate`, as in ``{"sensitivity": 0.95, "positive": "yes"}``. `fit` then sets a
        quarter to a half of the rows aside, and certifies the model on them.
    predictor : fitted model or function, optional
        A model that must stay as it is. askwise then needs no outcomes: it predicts what that model would
        say, and with everything known gives its answer. It has `predict_proba`, or `predict` for a number.
    threshold : float, optional
        With a `predictor` of two classes, the probability from which it decides for the second. The default
        is 0.5, or the predictor's own. Its probabilities are shifted so that this one comes to lie at 0.5.
    """

    _numeric: ClassVar[bool]

    def __init__(
        self,
        catalog: Any = None,
        method: Method = "auto",
        horizon: int | None = None,
        ordered: bool = False,
        effort: float = 1.0,
        device: str = "auto",
        random_state: Any = 0,
        patch: int | None = None,
        options: Mapping[str, Any] | None = None,
        baseline: bool = True,
        codebook: Any = None,
        target_weights: Mapping[Any, float] | None = None,
        metric: str | None = None,
        goal: Mapping[str, Any] | None = None,
        predictor: Any = None,
        threshold: float | None = None,
    ) -> None:
        self.catalog = catalog
        self.method = method
        self.horizon = horizon
        self.ordered = ordered
        self.effort = effort
        self.device = device
        self.random_state = random_state
        self.patch = patch
        self.options = options
        self.baseline = baseline
        self.codebook = codebook
        self.target_weights = target_weights
        self.metric = metric
        self.goal = goal
        self.predictor = predictor
        self.threshold = threshold

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from past cases.

        Parameters
        ----------
        X : DataFrame, array or images
            One row for each case. Cells may be empty.
        y : Series, array or DataFrame, optional
            The outcomes, with a column for each target. Images on disk bring their own. With a `predictor`
            they are not needed, and only name the target and its classes.
        sample_weight : array, optional
            How many cases of the population each row stands for.
        groups : array, optional
            Marks rows that belong together, such as one patient's visits. No split parts a group.

        Returns
        -------
        self

        Examples
        --------
        >>> patient = np.arange(len(X)) // 2
        >>> askwise.Classifier(method="tree").fit(X, y, groups=patient).classes_.tolist()
        ['ill', 'well']
        """
        self._fit(X, y, sample_weight, groups)
        return self

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, has_report: bool = False
    ) -> tuple[int, LabelledCases | None]:
        """Returns how many rows could be used, and the cases that were set aside for a report."""
        parameters = Parameters(**self.get_params(deep=False))
        approved = None
        if parameters.predictor is None:
            history = read_history(X, y, sample_weight, groups, parameters, self._numeric)
        else:
            history, approved = read_for_predictor(X, y, sample_weight, groups, parameters, self._numeric)
        if parameters.goal is None and not has_report:
            self._holding(training.fit(history, parameters, approved))
            return len(history.outcomes), None

        from askwise.guarantees.set_aside import fit_and_certify

        fitted, unseen = fit_and_certify(history, parameters, approved, has_report)
        self._holding(fitted)
        return len(history.outcomes), unseen

    def advise(
        self,
        known: Mapping[Any, Any] | None = None,
        *,
        bought: Iterable[str] | None = None,
        unavailable: Iterable[str] | None = None,
        free: Iterable[str] | None = None,
        confirmed: Iterable[str] | None = None,
        explain: bool = False,
        round: int | None = None,
        case_id: Any = None,
        **policy: Any,
    ) -> Advice:
        """Say what to get next for one case, or why to stop. No state is kept between calls.

        Parameters
        ----------
        known : dict, optional
            The values so far, by column.
        bought : list of str, optional
            The items taken. Without it, the cheapest items that reveal `known` are billed.
        unavailable : list of str, optional
            Items to pass over.
        free : list of str, optional
            Known columns that are not billed, and fees that are already covered.
        confirmed : list of str, optional
            Columns whose far values a person has checked. Until then, such a case ends with "check".
        explain : bool
            Whether to add the next item's likely answers, and the reasons for the prediction.
        round : int, optional
            With `rounds` or `per_round`, how many rounds are done.
        case_id : str or int, optional
            Decides whether the case is audited, and seeds the random orders.
        **policy
            The policy options, such as `budget`, `confidence`, `max_std`, `min_gain` and `rounds`.

        Returns
        -------
        Advice

        Examples
        --------
        >>> model.advise({}).item
        'fever'
        >>> advice = model.advise({"fever": True}, budget=1)
        >>> round(advice.proba["ill"], 1), advice.spent, advice.stop
        (0.5, 1.0, 'budget')
        """
        fitted = self._fitted
        start = start_of(known, bought, unavailable, free, confirmed, round)
        return advise(fitted, fitted.policy(policy), start, case_id, explain)

    def case(self, record: Mapping[str, Any] | None = None, *, case_id: Any = None, **policy: Any) -> Case:
        """Open a case that keeps its own account of orders, late results and corrections.

        Parameters
        ----------
        record : dict, optional
            What `Case.to_dict` gave, to go on with that case. The other arguments replace what it holds.
        case_id : str or int, optional
            As in `advise`.
        **policy
            The policy options, which stay with the case.

        Returns
        -------
        Case

        Examples
        --------
        >>> case = model.case(budget=6).order("fever")
        >>> model.case(case.to_dict()).advice.pending
        ['fever']
        """
        return read_case(self._fitted, record, case_id, policy)

    def acquire(
        self,
        fetch: Callable[[str], Any],
        *,
        known: Mapping[Any, Any] | None = None,
        bought: Iterable[str] | None = None,
        unavailable: Iterable[str] | None = None,
        free: Iterable[str] | None = None,
        confirmed: Iterable[str] | None = None,
        round: int | None = None,
        case_id: Any = None,
        pending: Iterable[str] | None = None,
        **policy: Any,
    ) -> Advice:
        """Call `fetch(item)` for each item that is advised, until the policy stops.

        If `fetch` raises, the exception carries `progress`, and ``acquire(fetch, **error.progress)`` goes on
        without paying again.

        Parameters
        ----------
        fetch : callable
            Returns ``{column: value}``; None if the item cannot be had, which is not billed; or
            `askwise.NO_RESULT` if the provider charged and found nothing.
        known, bought, unavailable, free, confirmed, round, case_id
            Where the case starts from, as in `advise`.
        pending : list of str, optional
            What is left of a round that was interrupted. It comes from `progress`.
        **policy
            The policy options.

        Returns
        -------
        Advice
            The last one, with the prediction, the bill and the reason to stop.

        Examples
        --------
        >>> patient = {"fever": True, "swab": "positive"}
        >>> advice = model.acquire(lambda item: {item: patient[item]}, confidence=0.9)
        >>> advice.prediction, advice.bought, advice.spent
        ('ill', ['fever', 'swab'], 6.0)
        """
        fitted = self._fitted
        start = start_of(known, bought, unavailable, free, confirmed, round, pending)
        return acquisition.acquire(fitted, fitted.policy(policy), fetch, start, case_id)

    async def acquire_async(
        self,
        fetch: Callable[[str], Any],
        *,
        known: Mapping[Any, Any] | None = None,
        bought: Iterable[str] | None = None,
        unavailable: Iterable[str] | None = None,
        free: Iterable[str] | None = None,
        confirmed: Iterable[str] | None = None,
        round: int | None = None,
        case_id: Any = None,
        pending: Iterable[str] | None = None,
        timeout: float | None = None,
        **policy: Any,
    ) -> Advice:
        """As `acquire`, for an async `fetch`. The items of a round are fetched at once.

        Parameters
        ----------
        fetch : async callable
            Returns what the `fetch` of `acquire` does.
        known, bought, unavailable, free, confirmed, round, case_id
            Where the case starts from, as in `advise`.
        pending : list of str, optional
            What is left of a round that was interrupted. It comes from `progress`.
        timeout : float, optional
            Seconds for the whole case. The `TimeoutError` carries `progress`, as a cancellation does.
        **policy
            The policy options.

        Returns
        -------
        Advice

        Examples
        --------
        >>> import asyncio
        >>> async def fetch(item):
        ...     return {"fever": True, "swab": "negative"}[item]
        >>> asyncio.run(model.acquire_async(fetch, confidence=0.9, timeout=60)).prediction
        'well'
        """
        fitted = self._fitted
        start = start_of(known, bought, unavailable, free, confirmed, round, pending)
        return await acquisition.acquire_async(fitted, fitted.policy(policy), fetch, start, case_id, timeout)

    def replay(self, X: Any, *, case_id: Any = None, explain: bool = False, **policy: Any) -> pd.DataFrame:
        """Run the policy on each recorded case, revealing only what it buys.

        Parameters
        ----------
        X : DataFrame, array or images
            The cases. An item whose cells are empty cannot be had.
        case_id : str or array, optional
            The name of a column of ids, or one id for each case. See `advise`.
        explain : bool
            Whether to add the column `reasons`, which holds those of `advise` as JSON.
        **policy
            The policy options.

        Returns
        -------
        DataFrame
            For each case its prediction, `cost`, `items` and `stop`, and under `warnings` the columns
            in which it has a far value.

        Examples
        --------
        >>> cases = [{"fever": False, "swab": "negative"}, {"fever": True, "swab": "positive"}]
        >>> model.replay(cases, confidence=0.9)[["prediction", "cost", "items"]]
          prediction  cost       items
        0       well   1.0       fever
        1        ill   6.0  fever|swab
        """
        fitted = self._fitted
        with progress.shown():
            return replay_table(fitted, X, fitted.policy(policy), case_id, explain)

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        *,
        by: Any = None,
        metric: str | None = None,
        rows: int | None = None,
        sample_weight: Any = None,
        groups: Any = None,
        cv: int | None = None,
        case_id: Any = None,
        against: "Classifier | Regressor | str | os.PathLike[str] | None" = None,
        real_cases: bool = False,
        **policy: Any,
    ) -> "Report":
        """Measure quality against cost on held-out cases, beside the simple rivals and buying everything.

        Parameters
        ----------
        X, y
            Cases that the model was not fitted on, and their outcomes.
        by : str or array, optional
            A column's name, or one value for each case. Adds cost and quality by subgroup.
        metric : str, optional
            What policies are compared by, such as "accuracy", "auroc" or "rmse".
        rows : int, optional
            The most cases to use.
        sample_weight, groups : str or array, optional
            As in `fit`, or the name of a column of `X`.
        cv : int, optional
            Fit the model's settings again in this many folds of `X`, for want of a test set.
        case_id : str or array, optional
            As in `replay`. With `audit`, the ids show which cases of a log were audited.
        against : Classifier, Regressor or path, optional
            An earlier model or protocol, to compare with on the same cases and at the same prices.
        real_cases : bool
            Whether the cases that are shown step by step are real ones. By default they are simulated.
        **policy
            The policy options. Without a stopping option, the report is about the policy that `fit` chose.

        Returns
        -------
        Report

        Examples
        --------
        >>> new = X[:100]
        >>> point = model.evaluate(new, y[:100], budget=6).to_dict()["operating_point"]
        >>> point["accuracy"], point["cost"]
        (1.0, 3.5)
        """
        from askwise.evaluation.evaluate import evaluate

        fitted = self._fitted
        cases = fitted.labelled(X, y, sample_weight, groups)
        subgroups = cases.beside(by, "subgroup")
        ids = cases.beside(case_id, "id")
        if against is not None:
            against = against if isinstance(against, Classifier | Regressor) else load(against)
        old = None if against is None else against._fitted
        return evaluate(fitted, cases, policy, subgroups, metric, rows, cv, ids, old, real_cases)

    def calibrate(
        self,
        X: Any,
        y: Any = None,
        *,
        max_error: float | None = None,
        sensitivity: float | None = None,
        positive: Any = None,
        max_false_alarms: float | None = None,
        max_positives_low: float | None = None,
        max_negatives_high: float | None = None,
        coverage: float | None = None,
        by_class: bool = False,
        mean_cost: float | None = None,
        level: float = 0.95,
        by: Any = None,
        gaps: str | None = None,
        case_id: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        **policy: Any,
    ) -> Self:
        """Find the cheapest policy that meets one goal, and return a new model that carries it.

        Parameters
        ----------
        X, y
            Cases that the model was not fitted on, and their outcomes.
        max_error : float, optional
            The share of wrong predictions, at most.
        sensitivity : float, optional
            The share of the class `positive` that is found, at least.
        positive : optional
            The class that is to be found, ruled out or ruled in.
        max_false_alarms : float, optional
            With `sensitivity`, the share of the other cases that is flagged, at most.
        max_positives_low, max_negatives_high : float, optional
            The share of positives that is ruled out, and of negatives that is ruled in, at most.
        coverage : float, optional
            The share of prediction sets or intervals that hold the truth, at least.
        by_class : bool
            Whether `coverage` must hold within each class.
        mean_cost : float, optional
            The mean cost of a case, at most.
        level : float
            The confidence with which the guarantee holds.
        by : str or array, optional
            A column's name, or one value for each case. The promise then holds in each of these subgroups.
        gaps : str, optional
            "stay" states that what is empty in these rows could not be had live either. Otherwise a case that
            asks for an empty cell counts as the worst that could happen.
        case_id : str or array, optional
            As in `replay`. With `audit`, `X` is taken for a log, and only its audited cases are used.
        sample_weight, groups : str or array, optional
            As in `fit`, or the name of a column of `X`.
        **policy
            Policy options that become part of the calibrated policy.

        Returns
        -------
        Classifier or Regressor

        Examples
        --------
        >>> new = X.sample(1000, replace=True, random_state=0)
        >>> certified = model.calibrate(new, y[new.index], max_error=0.05)
        >>> certified.info()["guarantee"]["max_error"]
        0.05
        """
        from askwise.guarantees import Goal, calibrate

        goal = Goal(
            max_error=max_error,
            sensitivity=sensitivity,
            positive=positive,
            max_false_alarms=max_false_alarms,
            max_positives_low=max_positives_low,
            max_negatives_high=max_negatives_high,
            coverage=coverage,
            by_class=by_class,
            mean_cost=mean_cost,
            level=level,
            by=by,
            gaps=gaps,
        )
        fitted = self._fitted
        cases = fitted.labelled(X, y, sample_weight, groups)
        certified = copy.copy(self)
        with progress.shown():
            certified.fitted_ = calibrate(fitted, cases, goal, policy, case_id)
        return certified

    def monitor(
        self,
        log: Any,
        y: Any = None,
        *,
        case_id: Any = None,
        date: str | None = None,
        name: str | None = None,
        **policy: Any,
    ) -> "MonitorReport":
        """Compare a log of cases with what the model expects, and raise an alarm for each change.

        Parameters
        ----------
        log : DataFrame or path
            A table of cases as the policy left them, with the cells that it did not buy empty.
        y : Series, array or DataFrame, optional
            Their outcomes, which may be empty where they are not known yet.
        case_id : str or array, optional
            As in `replay`. With `audit`, the ids show which cases were audited.
        date : str, optional
            The column that dates each case. By default, a column of dates that is in order.
        name : str, optional
            What the report calls the log. By default, the name of its file.
        **policy
            The policy options that the log was made with.

        Returns
        -------
        MonitorReport

        Examples
        --------
        >>> log = X.sample(500, replace=True, random_state=0)
        >>> model.monitor(log, y[log.index], budget=6).alarms
        []
        >>> outage = log.assign(swab=None)
        >>> bool(model.monitor(outage, budget=6).alarms)
        True
        """
        from askwise.monitoring import monitor

        return monitor(self._fitted, log, y, policy, case_id, date, name)

    def info(self) -> dict[str, Any]:
        """Describe the model.

        Returns
        -------
        dict
            Its `id`, `target`, `items`, `fees`, `columns`, `guarantee` and more, as JSON types.

        Examples
        --------
        >>> [(item["item"], item["cost"]) for item in model.info()["items"]]
        [('fever', 1.0), ('swab', 5.0)]
        """
        return describe(self._fitted)

    def export(
        self,
        X: Any,
        y: Any = None,
        output: Any = None,
        *,
        max_leaves: int | None = None,
        test: tuple[Any, Any] | None = None,
        compare: bool = False,
        null: str = "unasked",
        dialect: str | None = None,
        sample_weight: Any = None,
        groups: Any = None,
        **policy: Any,
    ) -> "Classifier | Regressor":
        """Distil the policy into a protocol: a small tree that people can read, sign and run anywhere.

        Parameters
        ----------
        X, y
            The cases to distil on, usually those of training, and their outcomes. With a `predictor`, its
            answers are used in place of `y`.
        output : path or list of paths, optional
            The suffix chooses the form: .askwise, .svg, .html, .json, .js or .sql.
        max_leaves : int, optional
            The most endings that the protocol may have. The default, 12, prints on one page.
        test : (X, y), optional
            Unseen cases on which a few sizes of protocol are compared with this model.
        compare : bool
            Without `test`, whether to compare them by cross-validation.
        null : str
            What a null cell means to the .sql form: "unasked" or "unavailable".
        dialect : str, optional
            The database that the .sql form is for, by SQLGlot's name, such as "postgres" or "duckdb".
        sample_weight, groups : str or array, optional
            As in `evaluate`.
        **policy
            The policy options that the protocol is made for.

        Returns
        -------
        Classifier or Regressor
            The protocol, which needs no policy options. Its `losses_` holds the comparison, or None.

        Examples
        --------
        >>> protocol = model.export(X, y, ["flu.svg", "flu.sql"], max_leaves=4)
        >>> protocol.advise({}).item
        'fever'
        """
        from askwise.export import export

        exported = export(
            self._fitted,
            X,
            y,
            output,
            policy,
            max_leaves=max_leaves,
            test=test,
            compare=compare,
            null=null,
            dialect=dialect,
            sample_weight=sample_weight,
            groups=groups,
        )
        protocol = estimator_of(exported.protocol)
        protocol.losses_ = exported.losses
        return protocol

    def density(self) -> "Density":
        """Open the model of the whole table that a generative method such as "acflow" has learned.

        Returns
        -------
        Density
            It has `log_prob`, `sample` and `impute`.

        Examples
        --------
        >>> flow = askwise.Classifier(method="acflow", effort=0.01, baseline=False).fit(X, y)
        >>> flow.density().log_prob(X[:3], columns=["fever"]).shape
        (3,)
        """
        from askwise.density import Density

        return Density(self._fitted)

    def box(self, item: str, shape: tuple[int, ...] | None = None) -> tuple[slice, slice]:
        """Say where a patch lies: ``image[model.box(item, image.shape)]`` is what `fetch` should return.

        Parameters
        ----------
        item : str
            The name of a patch.
        shape : tuple of int, optional
            The shape of the image, if it differs from that of training.

        Returns
        -------
        tuple of slice
            The rows and the columns.

        Examples
        --------
        >>> from sklearn.datasets import load_digits
        >>> digits = load_digits(n_class=2)
        >>> reader = askwise.Classifier(method="tree", patch=4).fit(digits.images, digits.target)
        >>> digits.images[0][reader.box(reader.advise().item)].shape
        (4, 4)
        """
        schema = self._fitted.schema
        if not isinstance(schema, ImageSchema):
            raise AskwiseError("box is for models of images, and this one was fitted on a table.")
        return schema.box(item, shape)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that holds all that is needed to advise.

        Parameters
        ----------
        path : str or Path
            The file. It is replaced only once the new one is whole.

        Examples
        --------
        >>> model.save("flu.askwise")
        >>> askwise.load("flu.askwise").advise({}).item
        'fever'
        """
        write_model(self._fitted, path)

    @property
    def _fitted(self) -> Fitted:
        if "fitted_" not in vars(self):
            check_is_fitted(self)
        return self.fitted_

    def _holding(self, fitted: Fitted) -> Self:
        self.fitted_ = fitted
        schema = fitted.schema
        self.n_features_in_ = len(schema.header if isinstance(schema, TableSchema) else schema.names)
        self.__dict__.pop("feature_names_in_", None)
        if isinstance(schema, TableSchema) and schema.named:
            self.feature_names_in_ = np.array(schema.header, dtype=object)
        if not self._numeric:
            classes = [part.classes for part in fitted.task.parts]
            self.classes_ = classes if len(classes) > 1 else classes[0]
        return self

    def _predictions(self, X: Any) -> Floats:
        fitted = self._fitted
        model = fitted.advisor.model
        approved = fitted.advisor.approved
        policy = fitted.quiet_policy({})
        parts = []
        for cases in checked_batches(fitted.schema.batches(X, model.batch), policy):
            refuse_lacking(cases.lacking, policy)
            prediction = fitted.task.constrain(model.predict(cases.values).astype(float), cases.values)
            if approved is not None and (rows := approved.can_answer(cases.values)).any():
                prediction[rows] = approved.predict(cases.values[rows])
            parts.append(prediction)
        return np.concatenate(parts, dtype=float)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A parameter that a pickle lacks gets its default."""
        super().__setstate__(vars(_Estimator()) | state)

    def __sklearn_clone__(self) -> Self:
        """The predictor is kept as it is, where `clone` would make an unfitted copy of it."""
        unfitted = copy.copy(self)
        unfitted.predictor = None
        twin = BaseEstimator.__sklearn_clone__(unfitted)
        twin.predictor = self.predictor
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Classifier(ClassifierMixin, _Estimator):
    __doc__ = f"""{_Estimator.__doc__}
    Examples
    --------
    The examples of the methods go on from this one.

    >>> import askwise, numpy as np, pandas as pd
    >>> X = pd.DataFrame({{"fever": [False, False, True, True], "swab": ["negative", "positive"] * 2}})
    >>> X = pd.concat([X] * 50, ignore_index=True)
    >>> y = np.where(X["fever"] & (X["swab"] == "positive"), "ill", "well")
    >>> model = askwise.Classifier({{"fever": 1, "swab": 5}}, method="tree").fit(X, y)
    >>> model.advise({{"fever": True}}).item
    'swab'
    """
    _numeric = False

    def predict_proba(self, X: Any) -> Any:
        """Give the probability of each class, from every cell that is not empty. No policy is run.

        Parameters
        ----------
        X : DataFrame, array or images
            The cases.

        Returns
        -------
        array of shape (cases, classes)
            In the order of `classes_`. With several targets, a list with an array for each.

        Examples
        --------
        >>> model.predict_proba([{"fever": True, "swab": None}]).round(1)
        array([[0.5, 0.5]])
        """
        task = self._fitted.task
        blocks = task.split(self._predictions(X))
        return blocks if task.is_several else blocks[0]

    def predict(self, X: Any) -> Any:
        """Give the likeliest class, from every cell that is not empty.

        A model that is calibrated for a sensitivity gives the answers of its certified policy instead, as
        `replay` does, since only those keep the promise.

        Parameters
        ----------
        X : DataFrame, array or images
            The cases.

        Returns
        -------
        array of shape (cases,) or (cases, targets)

        Examples
        --------
        >>> model.predict(X[:4]).tolist()
        ['well', 'well', 'well', 'ill']
        """
        fitted = self._fitted
        policy = fitted.quiet_policy({})
        if fitted.certificate is not None and policy.cutoffs.flagged is not None:
            prediction = checked_replay(
                fitted, fitted.batches(X, policy), replace(policy, audit=None)
            ).prediction
        else:
            prediction = self._predictions(X)
        return fitted.task.decode(decide(prediction, policy, fitted.task))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy of `predict`, which uses every column. `askwise.scorer` scores a policy.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        float
            With several targets, the mean of their accuracies.

        Examples
        --------
        >>> model.score(X, y)
        1.0
        """
        task = self._fitted.task
        if not task.is_several:
            return super().score(X, y, sample_weight)
        correct = task.decide(self._predictions(X)) == task.encode(y)
        return float(np.average(correct.mean(axis=1), weights=sample_weight))


class Regressor(RegressorMixin, _Estimator):
    __doc__ = f"""{_Estimator.__doc__}
    Examples
    --------
    The example of `predict` goes on from this one, and those of the other methods from `Classifier`'s.

    >>> import askwise, itertools, pandas as pd
    >>> answers = pd.DataFrame(itertools.product(range(5), repeat=3), columns=["sleep", "mood", "diet"])
    >>> scale = askwise.Regressor(method="tree").fit(answers, answers["sleep"] + 2 * answers["mood"])
    >>> scale.advise({{}}).item
    'mood'
    """
    _numeric = True

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Give the expected value, from every cell that is not empty. No policy is run.

        Parameters
        ----------
        X : DataFrame, array or images
            The cases.
        return_std : bool
            Whether to return the standard deviations too.

        Returns
        -------
        array of shape (cases,) or (cases, targets), or a pair of them

        Examples
        --------
        >>> scale.predict([{"sleep": 1, "mood": 3, "diet": None}], return_std=True)
        (array([7.]), array([0.]))
        """
        task = self._fitted.task
        prediction = self._predictions(X)
        mean = task.decode(task.decide(prediction))
        if not return_std:
            return mean
        stds = [part.std(block) for part, block in zip(task.parts, task.split(prediction), strict=True)]
        return mean, np.column_stack(stds).reshape(mean.shape)


def load(
    path: str | os.PathLike[str], method: type[Model] | None = None, predictor: Any = None
) -> Classifier | Regressor:
    """Open a model file. Nothing in the file is ever run as code.

    Parameters
    ----------
    path : str or Path
        A file that `save` or a command wrote, in this release or an earlier one.
    method : subclass of `askwise.models.base.Model`, optional
        The class, if the model was fitted with one of your own.
    predictor : fitted model or function, optional
        The approved model, if it was fitted with one. It is checked on a few simulated cases.

    Returns
    -------
    Classifier or Regressor

    Examples
    --------
    >>> import askwise
    >>> model = askwise.Classifier(method="tree").fit([[0], [1]] * 10, ["no", "yes"] * 10)
    >>> model.save("switch.askwise")
    >>> askwise.load("switch.askwise").predict([[1]]).tolist()
    ['yes']
    """
    return estimator_of(read_model(path, method, predictor))


def estimator_of(fitted: Fitted) -> Classifier | Regressor:
    """An estimator that holds `fitted`, with the parameters that would fit it again."""
    schema = fitted.schema
    task = fitted.task
    kind = Regressor if task.is_numeric else Classifier
    estimator = kind(
        method=fitted.method,
        horizon=fitted.layout.horizon,
        ordered=fitted.layout.ordered,
        effort=fitted.settings["effort"],
        random_state=fitted.settings["seed"],
        options=fitted.settings["options"] or None,
        baseline=bool(fitted.baselines),
        metric=None if fitted.stopping is None else fitted.metric,
    )
    if (approved := fitted.advisor.approved) is not None:
        estimator.predictor = approved.predictor
        estimator.threshold = None if approved.threshold == 0.5 else approved.threshold
    if isinstance(schema, ImageSchema):
        estimator.patch = schema.grid.patch
    elif isinstance(schema, TableSchema):
        estimator.catalog = catalog_rows(fitted)
        estimator.codebook = schema.codebook.rows or None
    if task.is_several:
        names = [part.name for part in task.parts]
        estimator.target_weights = dict(zip(names, task.weights.tolist(), strict=True))
    return estimator._holding(fitted)
