"""Time and peak memory of the command line on large synthetic tables.

    python benchmarks/scale.py run [--rows 500000 5000000] [--method auto] [--format csv]
    python benchmarks/scale.py fit [--shape 1000000x50 5000x2000] [--method auto]
    python benchmarks/scale.py read [--shape 1000000x50 5000x2000]

`read` stops where `fit` would start to learn. Each command runs in a process of its own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from askwise.data.writing import write_tables

OUT = Path(__file__).parent / "out" / "scale.jsonl"
ASKWISE = [sys.executable, "-c", "from askwise.cli import main; main()"]


def parts(rows, columns, seed):
    """Every fifth column is a category, 5% of cells are empty, and the first says which others matter."""
    rng, size = np.random.default_rng(seed), 2_000_000 // columns
    for start in range(0, rows, size):
        x = rng.normal(size=(columns, min(size, rows - start)))
        signal = np.where(x[0] > 0, x[1] + x[2], x[3] - x[4]) + 0.3 * x[5:10].sum(axis=0)
        table = {}
        for number, values in enumerate(x):
            levels = np.array(["north", "east", "south", "west"])[np.digitize(values, [-0.7, 0, 0.7])]
            cells = levels if number % 5 == 4 else values.round(4)
            table[f"c{number}"] = pa.array(cells, mask=rng.random(len(values)) < 0.05)
        yield pa.table(table | {"y": np.where(signal + 0.5 * rng.normal(size=len(signal)) > 0, "yes", "no")})


def written(path, rows, columns, seed=0):
    write_tables(parts(rows, columns, seed), path)
    return path


def measure(command, **facts):
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {facts}")
    facts |= {
        "seconds": round(time.perf_counter() - start, 1),
        "processor_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_gb": round(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, 2),
    }
    print(json.dumps(facts), flush=True)
    OUT.parent.mkdir(exist_ok=True)
    with OUT.open("a") as file:
        print(json.dumps(facts), file=file)


def fit_command(data, model, method):
    return [*ASKWISE, "fit", data, "--target", "y", "--method", method, "-o", model]


def run(options, folder):
    model, suffix = folder / "model.askwise", options.format
    training = written(folder / "train.csv", 3000, options.columns)
    subprocess.run(
        [*fit_command(training, model, options.method), "--effort", "0.2", "--no-baseline"], check=True
    )
    for rows in options.rows:
        data = written(folder / f"cases.{suffix}", rows, options.columns, seed=1)
        command = [*ASKWISE, "run", model, data, "-o", folder / f"out.{suffix}", "--budget", options.budget]
        measure(command, job="run", method=options.method, format=suffix, rows=rows, columns=options.columns)


def fit(options, folder):
    for shape in options.shape:
        rows, columns = map(int, shape.split("x"))
        data = written(folder / f"train.{options.format}", rows, columns)
        if options.job == "read":
            measure([*ASKWISE, "info", data], job="read", format=options.format, shape=shape)
        else:
            command = fit_command(data, folder / "model.askwise", options.method)
            measure(command, job="fit", method=options.method, format=options.format, shape=shape)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["run", "fit", "read"])
    parser.add_argument("--method", default="auto")
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    parser.add_argument("--rows", type=int, nargs="+", default=[500_000, 5_000_000])
    parser.add_argument("--columns", type=int, default=15)
    parser.add_argument("--budget", type=float, default=4)
    parser.add_argument("--shape", nargs="+", default=["1000000x50", "5000x2000"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (run if options.job == "run" else fit)(options, Path(folder))
