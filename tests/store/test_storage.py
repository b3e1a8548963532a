import json
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
from problems import CLINIC_PRICES, clinic
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import askwise
from askwise._store import file_format
from askwise._store.fitted import Fitted

SAVED = Path(__file__).parents[1] / "saved"


@pytest.mark.parametrize(
    "path", sorted([*SAVED.glob("*.askwise"), *SAVED.glob("*.pickle")]), ids=lambda path: path.stem
)
def test_a_model_saved_by_a_release_gives_the_same_advice(path):
    """Never write these files again. A new format adds files beside them."""
    model = askwise.load(path) if path.suffix == ".askwise" else pickle.loads(path.read_bytes())
    assert clone(model).get_params().keys() == askwise.Classifier().get_params().keys()
    for case in json.loads(path.with_suffix(".json").read_text()):
        advice = model.advise(case["known"])
        assert advice.item == case["item"]
        fields = [advice.proba] if advice.proba else [advice.prediction, advice.std]
        answer = [
            value for field in fields for value in (field.values() if isinstance(field, dict) else [field])
        ]
        assert answer == pytest.approx(case.get("proba") or case["mean_and_std"], rel=1e-4, abs=1e-4)
        assert {row.item: row.gain for row in advice.ranking} == pytest.approx(case["gains"], abs=1e-4)


def test_a_model_of_format_1_is_whole_after_it_is_saved_again(tmp_path):
    old = askwise.load(SAVED / "auto-number-calibrated.askwise")
    old.save(tmp_path / "model")
    new = askwise.load(tmp_path / "model")
    assert new.info() | {"id": None} == old.info() | {"id": None}
    assert new.advise({"age": 60}) == old.advise({"age": 60})
    assert list(askwise.load(SAVED / "tree.askwise").fitted_.baselines) == ["panel"]


def test_a_model_of_format_1_explains_as_it_did():
    first, *_ = askwise.load(SAVED / "auto.askwise").advise({}, explain=True).explanation
    assert (first.label, first.answer) == ("9 to 41", {"age": 36})
    assert (first.chance, first.proba["yes"]) == pytest.approx((0.17162, 0.22682), abs=1e-5)


def test_the_draws_of_a_model_of_format_1_follow_its_likely_answers_in_any_batch():
    fitted = askwise.load(SAVED / "auto.askwise").fitted_
    table = fitted.advisor.simulator
    values = np.vstack([fitted.schema.case(known).values for known in ({"biopsy": 1.5}, {"age": 30})])
    drawn = table.draw(values, 4000)
    np.testing.assert_array_equal(drawn[1:], table.draw(values[1:], 4000))
    assert (drawn[1, :, 0] == 30).all()
    for answer in table.likely(values[0], [2], None):
        assert ((drawn[0, :, 2] >= answer.low) & (drawn[0, :, 2] <= answer.high)).mean() == pytest.approx(
            answer.chance, abs=0.02
        )


@pytest.mark.slow
def test_the_baselines_keep_the_prices_and_the_simulator(fitted):
    loaded = Fitted.from_bytes(fitted("auto").fitted_.to_bytes())
    assert list(loaded.baselines) == ["panel", "tree"]
    for advisor in (loaded.advisor, *loaded.baselines.values()):
        assert advisor.simulator is loaded.simulator is not None
        assert advisor.model.layout.catalog.entries == fitted("auto").fitted_.layout.catalog.entries


def test_a_pickle_holds_the_bytes_of_the_model_file(fitted):
    assert fitted("tree").fitted_.to_bytes() in pickle.dumps(fitted("tree"))


def test_new_prices_for_some_items_keep_the_certified_prices_of_the_others():
    """The model was trained with pain at 1, and certified with pain at 3."""
    model = pickle.loads((SAVED / "regressor-calibrated.pickle").read_bytes())
    with pytest.warns(askwise.AskwiseWarning, match="no longer applies"):
        assert model.advise({"pain": "dull", "smoker": True}, catalog={"smoker": 2}).spent == 5
    assert model.advise({}, catalog={"smoker": 1}).guarantee == model.advise({}).guarantee


def test_the_id_follows_the_model_and_no_other(fitted, tmp_path):
    model = fitted("tree")
    model.save(tmp_path / "model")
    cases, disease, _ = clinic(100, seed=1)
    calibrated = model.calibrate(cases, disease, coverage=0.8)
    assert askwise.load(tmp_path / "model").info()["id"] == model.info()["id"] != calibrated.info()["id"]


@pytest.mark.slow
def test_fitting_the_baselines_on_another_thread_gives_the_same_file():
    cases, disease, _ = clinic(100)
    model, ids = askwise.Classifier(CLINIC_PRICES, "dime", horizon=2, effort=0.01), set()
    for threads in (1, 2):
        with threadpool_limits(threads, "openmp"):
            ids.add(model.fit(cases, disease).info()["id"])
    assert len(ids) == 1


def test_every_method_has_a_saved_model(method):
    assert askwise.load(SAVED / f"{method}.askwise").method == method


def test_a_file_that_is_cut_short_or_altered_is_refused(fitted, method, tmp_path):
    whole, path = fitted(method).fitted_.to_bytes(), tmp_path / "model"
    spots = [0, 3, 8, 11, 20, 44, *np.random.default_rng(0).integers(len(whole), size=10), len(whole) - 1]
    for spot in spots:
        for content in (whole[:spot], whole[:spot] + bytes([whole[spot] ^ 1]) + whole[spot + 1 :]):
            path.write_bytes(content)
            with pytest.raises(askwise.AskwiseError, match=r"damaged.*(fit the model again|askwise fit)"):
                askwise.load(path)


def test_a_newer_format_asks_for_an_upgrade(fitted, tmp_path, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(file_format, "FORMAT", file_format.FORMAT + 1)
        fitted("tree").save(tmp_path / "model")
    assert struct.unpack_from("<I", (tmp_path / "model").read_bytes(), 8) == (file_format.FORMAT + 1,)
    with pytest.raises(askwise.AskwiseError, match="newer release.*Upgrade askwise"):
        askwise.load(tmp_path / "model")


def test_a_pickle_is_refused_and_not_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "model").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(askwise.AskwiseError, match="not an askwise model"):
        askwise.load(tmp_path / "model")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("numeric", [False, True])
def test_saving_a_loaded_model_writes_the_same_bytes(fitted, method, numeric):
    content = fitted(method, numeric).fitted_.to_bytes()
    assert Fitted.from_bytes(content).to_bytes() == content
