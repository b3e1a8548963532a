"""`askwise run` writes what `replay` gives, however the file is cut up."""

import numpy as np
import pandas as pd
import pytest
from problems import clinic

import askwise
from askwise.data.writing import write_table
from askwise.jobs import run as jobs

pytestmark = pytest.mark.slow


@pytest.fixture
def model(fitted, tmp_path):
    fitted("tree").save(tmp_path / "model.askwise")
    return tmp_path / "model.askwise"


def assert_same(written, expected):
    written = written.astype({"warnings": object}).fillna({"items": "", "warnings": ""})
    pd.testing.assert_frame_equal(written, expected, check_dtype=False, atol=1e-5)


@pytest.mark.parametrize("numeric", [False, True])
def test_run_equals_replay(method, numeric, fitted, command, tmp_path):
    estimator, (X, _, _) = fitted(method, numeric), clinic(30, seed=1, empty=0.2)
    estimator.save(tmp_path / "model")
    X.to_csv(tmp_path / "cases.csv", index=False, sep=";", decimal=",")
    output = tmp_path / ("out.parquet" if numeric else "out.csv")
    code, out, _ = command("run", tmp_path / "model", tmp_path / "cases.csv", "-o", output, "--budget", 12)
    assert code == 0 and "30 cases" in out
    assert_same((pd.read_parquet if numeric else pd.read_csv)(output), estimator.replay(X, budget=12))


@pytest.mark.parametrize("name", ["cases.csv", "cases.parquet", "cases.xlsx"])
def test_chunks_change_neither_rows_nor_seeds_nor_warnings(name, model, command, tmp_path, monkeypatch):
    X = clinic(200, seed=2, empty=0.1)[0].drop(columns="hdl")
    X.loc[[3, 150], "pain"] = ["burning", "stabbing"]
    X.insert(0, "id", [f"{row:04}" if row < 50 else str(10**18 + row) for row in range(200)])
    if name.endswith("parquet"):
        X.to_parquet(tmp_path / name, row_group_size=70)
    else:
        (X.to_csv if name.endswith("csv") else X.to_excel)(tmp_path / name, index=False)
    monkeypatch.setattr(jobs, "CELLS", 190)
    options = ("--order", "random", "--seed", 5, "--budget", 10, "--keep", "ID")
    code, _, err = command("run", model, tmp_path / name, "-o", tmp_path / "out.parquet", *options)
    assert code == 0 and err.count("Warning") == 1 and "'burning'" in err
    with pytest.warns(askwise.AskwiseWarning):
        expected = askwise.load(model).replay(X, order="random", seed=5, budget=10)
    assert expected["items"].nunique() > 5
    assert_same(pd.read_parquet(tmp_path / "out.parquet"), pd.concat([X[["id"]], expected], axis=1))


def test_only_a_few_batches_are_held_at_once(model, tmp_path, monkeypatch):
    clinic(600)[0].to_csv(tmp_path / "cases.csv", index=False)
    read, ahead, chunks = [], [], jobs.read_chunks
    monkeypatch.setattr(jobs, "CELLS", 80)
    monkeypatch.setattr(
        jobs, "read_chunks", lambda *given: (read.append(1) or part for part in chunks(*given))
    )
    monkeypatch.setattr(
        jobs, "write_tables", lambda parts, _: ahead.extend(len(read) - len(ahead) for _ in parts)
    )
    fitted = askwise.load(model).fitted_
    jobs.run_file(fitted, tmp_path / "cases.csv", tmp_path / "out.csv", fitted.policy({"budget": 0}))
    assert len(read) == 60 and max(ahead) <= 32


def test_kept_columns_keep_their_type_and_never_hide_a_result(model, command, tmp_path):
    X = clinic(4)[0].assign(
        cost=pd.array([2**60 + 1, None, 3, 4]), ward=pd.Categorical(["=a", "b", "b", None])
    )
    X.to_parquet(tmp_path / "cases.parquet", row_group_size=2)
    for name in ("out.tsv", "out.parquet"):
        keep = ("--keep", "cost", "--keep", "ward", "--keep", "age")
        assert command("run", model, tmp_path / "cases.parquet", "-o", tmp_path / name, *keep)[0] == 0
    written = pd.read_parquet(tmp_path / "out.parquet", dtype_backend="numpy_nullable")
    assert written.input_cost[0] == 2**60 + 1 and written.ward[0] == "=a" and "cost" in written
    text = pd.read_csv(tmp_path / "out.tsv", sep="\t", dtype=str)
    assert text.iloc[0, :2].tolist() == [str(2**60 + 1), "'=a"]


def test_text_never_runs_as_a_formula_and_numbers_stay_numbers(tmp_path):
    risky = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1", '=A1&",\n"']
    safe = ["-2.5", "+3", "-1e-3", "a=b", "<=50K", "007"]
    write_table(pd.DataFrame({"=name": risky + safe, "number": -1.5}), tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert written["'=name"].tolist() == [f"'{text}" for text in risky] + safe
    assert (written.number == -1.5).all()


def test_images(command, tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, 60)
    images = (rng.integers(0, 100, (60, 4, 4)) + 100 * labels[:, None, None]).astype(np.uint8)
    np.savez(tmp_path / "images.npz", images=images, labels=labels)
    estimator = askwise.Classifier(method="tree", patch=2).fit(images, labels)
    estimator.save(tmp_path / "model")
    arguments = ("run", tmp_path / "model", tmp_path / "images.npz", "-o", tmp_path / "out.csv")
    assert command(*arguments, "--keep", "label")[0] == 0
    written = pd.read_csv(tmp_path / "out.csv")
    assert written.pop("label").tolist() == labels.tolist()
    assert_same(written, estimator.replay(images))
    assert "these images have 'label'" in command(*arguments, "--keep", "file")[2]


@pytest.mark.parametrize(
    ("data", "output", "more", "message"),
    [
        ("cases.csv", "absent/out.csv", (), "no folder"),
        ("cases.csv", "cases.csv", (), "also an input"),
        ("cases.csv", "model.askwise", (), "also an input"),
        ("parts", "parts/out.parquet", (), "would change the data"),
        ("cases.csv", "out.xlsx", (), ".csv, .tsv or .parquet"),
        ("cases.csv", "out.csv", ("--keep", "agee"), "Did you mean 'age'"),
        ("header.csv", "out.csv", (), "has no cases"),
        ("absent.csv", "out.csv", (), "no file"),
        ("typo.csv", "out.csv", (), "Row 90 of the data: 'age' takes a number"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(
    data, output, more, message, model, command, tmp_path, monkeypatch
):
    X = clinic(100)[0]
    (tmp_path / "parts").mkdir()
    X.to_parquet(tmp_path / "parts" / "0.parquet")
    typo = X.assign(age=X.age.astype(object).mask(X.index == 89, "old"))
    for name, frame in {"cases.csv": X, "header.csv": X[:0], "typo.csv": typo, "out.csv": X}.items():
        frame.to_csv(tmp_path / name, index=False)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    monkeypatch.setattr(jobs, "CELLS", 80)
    code, out, err = command("run", model, tmp_path / data, "-o", tmp_path / output, *more)
    assert (code, out, err.count("Error")) == (2, "", 1) and message in err
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_skipped_row_keeps_its_place_and_gets_its_reason(name, model, command, tmp_path, monkeypatch):
    X = clinic(100)[0].assign(id=range(100))
    spoilt = X.astype(object)
    spoilt.loc[:11, "age"] = "old"
    spoilt.loc[[50, 99], "sugar"] = ["high", "1e999"]
    spoilt.to_csv(tmp_path / "cases.csv", index=False)
    monkeypatch.setattr(jobs, "CELLS", 90)
    policy = ("--order", "random", "--budget", 10)
    arguments = ("run", model, tmp_path / "cases.csv", "-o", tmp_path / name, "--keep", "id", *policy)
    assert "--on-error skip" in command(*arguments)[2]

    code, out, err = command(*arguments, "--on-error", "skip")
    assert code == 0 and "86 cases" in out and "14 of 100 rows were skipped" in err
    written = (pd.read_csv if name.endswith("csv") else pd.read_parquet)(tmp_path / name)
    assert written.pop("id").astype(int).tolist() == list(range(100))
    reasons = written.pop("error")
    skipped = reasons.notna()
    assert reasons.index[skipped].tolist() == [*range(12), 50, 99] and written[skipped].isna().all(axis=None)
    assert "'old'" in reasons[0] and "'high'" in reasons[50] and "'sugar'" in reasons[99]
    assert_same(written[~skipped], askwise.load(model).replay(X, order="random", budget=10)[~skipped])


def test_a_row_with_too_many_cells_is_skipped(model, command, tmp_path):
    lines = clinic(40)[0].to_csv(index=False).splitlines()
    lines[30] = lines[30].replace(",", ",a,b,", 1)
    (tmp_path / "cases.csv").write_text("\n".join(lines))
    code, _, err = command("run", model, tmp_path / "cases.csv", "-o", tmp_path / "o.csv", "--on-error=skip")
    reasons = pd.read_csv(tmp_path / "o.csv")["error"]
    assert code == 0 and err.count("Warning") == 1 and len(reasons) == 40
    assert reasons.dropna().index.tolist() == [29] and "more cells" in reasons[29]


def test_a_row_with_no_id_stops_the_run_or_is_skipped(model, command, tmp_path):
    clinic(3)[0].assign(id=["a", None, "c"]).to_csv(tmp_path / "cases.csv", index=False)
    arguments = ("run", model, tmp_path / "cases.csv", "-o", tmp_path / "out.csv", "--case-id", "id")
    assert "Row 2 of the data: The id" in command(*arguments)[2]
    assert command(*arguments, "--on-error", "skip")[0] == 0
    assert pd.read_csv(tmp_path / "out.csv")["error"].notna().tolist() == [False, True, False]


def test_unusual_values_are_counted_where_they_were_bought(model, command, tmp_path):
    X = clinic(20)[0]
    X.loc[:2, "age"] = 600
    X.loc[5:8, "biopsy"] = 1000
    X.to_csv(tmp_path / "cases.csv", index=False)
    _, out, err = command("run", model, tmp_path / "cases.csv", "-o", tmp_path / "out.csv", "--budget", 5)
    assert "far value to check: 3." in out and not err
    assert pd.read_csv(tmp_path / "out.csv")["warnings"].dropna().tolist() == ["age"] * 3


@pytest.mark.parametrize(
    ("flag", "text"),
    [
        ("--catalog", "item,cost\nage,1\n"),
        ("--graph", "parent,child\nage,disease\n"),
        ("--error-costs", '{"yes": 1, "no": 1}'),
    ],
)
def test_no_input_is_written_over(flag, text, model, command, tmp_path):
    clinic(3)[0].to_csv(tmp_path / "cases.csv", index=False)
    given = tmp_path / "given.csv"
    given.write_text(text)
    code, _, err = command("run", model, tmp_path / "cases.csv", "-o", given, flag, given)
    assert code == 2 and "also an input" in err and given.read_text() == text
