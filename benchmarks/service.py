"""Steps a second over HTTP beside /healthz, with errors and memory. The two take turns under wrk.

python benchmarks/service.py DATA [--table spambase] [--model FILE]
"""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
from tables import Table, record

import askwise

CONNECTIONS = 32
SCRIPT = """
local requests, sent = {}, 0
function init(arguments)
  if not arguments[1] then requests[1] = wrk.format() return end
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end
function done(summary, latency)
  local e = summary.errors
  local errors = e.connect + e.read + e.write + e.status + e.timeout
  print(summary.requests, summary.duration / 1e6, errors, latency:percentile(99) / 1e3)
end
"""


def bodies(model, table):
    """Every step of the interviews of up to 200 test cases."""
    for row in json.loads(table.X_test.head(200).to_json(orient="records")):
        case = {"known": {}, "bought": [], "unavailable": []}
        for _ in table.budgets:
            yield json.dumps(case)
            advice = model.advise(**case)
            if advice.item is None:
                break
            answers = {name: row[name] for name in advice.columns if row[name] is not None}
            case["known"] |= answers
            case["bought" if answers else "unavailable"].append(advice.item)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(model, workers, log, port, *options):
    """Run `askwise serve`, and yield its address and its processes."""
    command = [sys.executable, "-m", "askwise", "serve", model, f"--port={port}", f"--workers={workers}"]
    with log.open("w") as output:
        server = psutil.Popen([*command, *options], stdout=output, stderr=output)
    try:
        while log.read_text().count("startup complete") < workers:
            if server.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(0.2)
        address = f"http://127.0.0.1:{port}"
        with httpx.Client(transport=httpx.HTTPTransport(retries=5)) as client:
            client.get(f"{address}/healthz").raise_for_status()
        yield address, [server, *server.children()]
    finally:
        server.terminate()
        server.wait()


def load(processes, script, url, seconds, *arguments):
    """One round of load, and the server's processor time and resident memory."""
    before = sum(sum(process.cpu_times()[:2]) for process in processes)
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-s", script, url, "--", *arguments]
    figures = map(float, subprocess.check_output(command, text=True).splitlines()[-1].split())
    return dict(zip(("requests", "seconds", "errors", "p99_ms"), figures, strict=True)) | {
        "processor": sum(sum(process.cpu_times()[:2]) for process in processes) - before,
        "memory_mb": round(sum(process.memory_info().rss for process in processes) / 1e6, 1),
    }


def summary(rounds):
    requests, seconds, errors, processor = (
        sum(part[name] for part in rounds) for name in ("requests", "seconds", "errors", "processor")
    )
    return {
        "requests": int(requests),
        "per_second": round(requests / seconds),
        "errors": int(errors),
        "worst_p99_ms": max(part["p99_ms"] for part in rounds),
        "processor_ms_each": round(1e3 * processor / requests, 3),
        "memory_mb_by_round": [part["memory_mb"] for part in rounds],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--table", default="heart")
    parser.add_argument("--model", type=Path, help="A model of that table. By default one is fitted.")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--round", type=int, default=5, help="Seconds between readings of memory.")
    given = parser.parse_args()
    table = Table.read(given.data, given.table)
    with tempfile.TemporaryDirectory() as folder:
        path, script, cases, log = (Path(folder) / name for name in ("model", "load.lua", "cases", "log"))
        if given.model is None:
            table.estimator(catalog=table.catalog).fit(table.X, table.y).save(path)
        model = askwise.load(path := given.model or path)
        script.write_text(SCRIPT)
        cases.write_text("\n".join(bodies(model, table)))
        setting = {"table": given.table, "method": model.method, "workers": given.workers}
        with serving(path, given.workers, log, free_port()) as (address, processes):
            health, steps = [], []
            while sum(part["requests"] for part in steps) < given.requests:
                health.append(load(processes, script, f"{address}/healthz", 1))
                steps.append(load(processes, script, f"{address}/v1/advise", given.round, cases))
        health, steps = summary(health), summary(steps)
        ratio = round(steps["processor_ms_each"] / health["processor_ms_each"], 2)
        record("service", route="/healthz", **setting, **health)
        record("service", route="/v1/advise", **setting, **steps, in_health_checks=ratio)


if __name__ == "__main__":
    main()
