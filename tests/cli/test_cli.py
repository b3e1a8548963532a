import io
import json
import subprocess
import sys

import pytest
from problems import CLINIC_PRICES, clinic

import askwise

pytestmark = pytest.mark.slow


@pytest.fixture
def saved(fitted, tmp_path):
    fitted("auto").save(tmp_path / "clinic.askwise")
    return tmp_path / "clinic.askwise"


def test_help_imports_nothing_heavy():
    script = (
        "import sys, contextlib; from askwise.cli import main\n"
        "with contextlib.suppress(SystemExit): main(['--help'])\n"
        "print(sorted({'torch', 'numpy', 'pandas', 'sklearn', 'fastapi'} & set(sys.modules)))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert "calibrate" in printed and printed.endswith("[]\n")


@pytest.mark.parametrize(("target", "other"), [("disease", "severity"), ("severity", "disease")])
def test_fit_finds_the_task_and_info_describes_the_model(command, tmp_path, target, other):
    X, disease, severity = clinic(120)
    X.assign(disease=disease, severity=severity).to_csv(tmp_path / "cases.csv", index=False)
    CLINIC_PRICES.to_excel(tmp_path / "prices.xlsx", index=False)
    options = ["--catalog", tmp_path / "prices.xlsx", "--ignore", other, "--effort", 0.02]
    code, out, _ = command("fit", tmp_path / "cases.csv", "--target", target, "-o", tmp_path / "m", *options)
    assert code == 0 and "120 cases" in out
    assert isinstance(askwise.load(tmp_path / "m"), askwise.Regressor) == (target == "severity")
    out = command("info", tmp_path / "m")[1]
    assert f"Predicts {target}" in out and "a shared fee" in out and "Do you smoke?" in out


def test_items_with_numbers_for_names_keep_their_spelling(command, tmp_path):
    X, disease, _ = clinic(120)
    X = X[["age", "sugar"]].set_axis(["1.1", "1.10"], axis=1)
    X.assign(disease=disease).to_csv(tmp_path / "cases.csv", index=False)
    (tmp_path / "prices.csv").write_text("item,cost\n1.1,2\n1.10,3\n")
    options = ["--catalog", tmp_path / "prices.csv", "--method", "tree", "--no-baseline"]
    assert (
        command("fit", tmp_path / "cases.csv", "--target", "disease", "-o", tmp_path / "m", *options)[0] == 0
    )
    assert askwise.load(tmp_path / "m").advise(bought=["1.10"], known={"1.10": 5}).spent == 3


@pytest.mark.parametrize("job", ["run", "evaluate", "calibrate"])
def test_decimal_settles_new_prices_too(command, saved, tmp_path, job):
    X, disease, _ = clinic(200, seed=5)
    X.assign(disease=disease).to_parquet(tmp_path / "cases.parquet")
    (tmp_path / "doubtful.csv").write_text("item;cost\nsmoker;1,250\n")
    (tmp_path / "plain.csv").write_text("item,cost\nsmoker,1.25\n")
    more = {"run": ["-o", tmp_path / "o.csv"], "calibrate": ["-o", tmp_path / "o", "--mean-cost", 30]}
    given = [job, saved, tmp_path / "cases.parquet", "--budget", 4, *more.get(job, []), "--catalog"]
    assert "--decimal" in command(*given, tmp_path / "doubtful.csv")[2]
    settled = command(*given, tmp_path / "doubtful.csv", "--decimal", ",")
    assert settled[0] == 0 and settled[1] == command(*given, tmp_path / "plain.csv")[1]


def test_next_prints_the_advice(command, fitted, saved):
    code, out, _ = command("next", saved, "--known", '{"age": 63}', "--unavailable", "pain", "--explain")
    assert code == 0
    assert json.loads(out) == fitted("auto").advise({"age": 63}, unavailable=["pain"], explain=True).to_dict()


def test_an_interview_survives_a_wrong_answer_and_goes_back(command, fitted, saved, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("old\n20\n<\n63\n\n\n"))
    code, out, _ = command("ask", saved, "--budget", 2)
    assert code == 0 and out.count("Next: Age in years") == 2 and "'old'" in out
    assert "the prediction becomes" in out and "Stopped (budget)" in out and "Spent 0 on: age." in out
    assert f"\ndisease: {fitted('auto').advise({'age': 63}).prediction}" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--known", "{age: 63}"], "not valid JSON"),
        (["--known", '{"agee": 63}'], "Did you mean 'age'"),
        (["--confidence", "90"], "from 0 to 1"),
        (["--catalog", "absent.csv"], "absent.csv"),
    ],
)
def test_a_mistake_exits_with_2_and_one_line(command, saved, arguments, message):
    code, out, err = command("next", saved, *arguments)
    assert (code, out, err.count("\n")) == (2, "", 1) and message in err


def test_a_missing_extra_names_the_install_command(saved):
    script = "import sys; sys.modules['fastapi'] = None; from askwise.cli import main; main(sys.argv[1:])"
    done = subprocess.run([sys.executable, "-c", script, "serve", saved], capture_output=True, text=True)
    assert done.returncode == 2 and 'pip install ".[serve]"' in done.stderr
