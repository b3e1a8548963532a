"""The processor time of the most costly requests that the limits allow, beside that of an ordinary step.

python benchmarks/costly_requests.py MODEL

Requests go straight to the app, with no network. None should take more than ten steps or 100 ms.
"""

import argparse
import asyncio
import json
import statistics
import time
import warnings

from tables import record

import askwise
from askwise._utils import limits
from askwise.server import create_app
from askwise.server.bodies import Allowance

SPARE = Allowance()
REPEATS = 3
ROOM = limits.REQUEST_BYTES - 1000


def costly_requests(info):
    names = [column["name"] for column in info["columns"]]
    items = [item["item"] for item in info["items"]]
    numbers = [column["name"] for column in info["columns"] if column["type"] == "number"]
    longest = min(limits.VALUE_LENGTH, ROOM // len(names) - 100)
    usual = {
        column["name"]: column.get("min", column.get("categories", [None])[0]) for column in info["columns"]
    }
    nodes = [info["targets"][0]["name"], *names]
    edges = [[parent, child] for place, parent in enumerate(nodes) for child in nodes[place + 1 :]]
    chain = [[child, parent] for place, parent in enumerate(nodes) for child in nodes[place + 1 : place + 7]]
    return {
        "30,000 digits": {"known": {names[0]: "1" * 30_000}},
        "one value of 4 MiB": {"known": {names[0]: "1 " * (ROOM // 2)}},
        "one name of 4 MiB": {"known": {"a " * (ROOM // 2): 1}},
        "every value padded": {"known": dict.fromkeys(numbers, "1".center(longest))},
        "every value long": {"known": dict.fromkeys(numbers, "0." + "1" * (longest - 2))},
        "4 MiB of bought": {"bought": [items[0]] * (ROOM // (len(items[0]) + 4))},
        "1,000 long names in bought": {"bought": [items[0].center(4000)] * 1000},
        "1,000 long names in free": {
            "free": [names[0].center(4000) + " " * place for place in range(100)] * 10
        },
        "one bought of 4 MiB": {"bought": ["a " * (ROOM // 2)]},
        "every item tried": {"tried": items},
        "all known, none bought": {"known": usual},
        "every other column known": {"known": dict(list(usual.items())[::2]), "explain": True},
        "all in one round": {"rounds": 1, "explain": True},
        "all in one round, audited": {"rounds": 1, "audit": 1},
        "a dense graph": {"graph": edges[:3000]},
        "a deep graph": {"graph": chain[:3000], "known": dict(list(usual.items())[1::7])},
        "a long graph": {"graph": [[names[0].center(600), names[1].center(600)]] * 3000},
        "4 MiB of order": {"order": "a " * (ROOM // 2)},
        "4 MiB of positive": {"rule_out": 0.1, "positive": "a " * (ROOM // 2)},
        "4 MiB of error_costs": {"error_costs": {"a " * (ROOM // 2): 1}},
        "a name that Unicode expands": {"known": {"\ufdfa" * SPARE.characters: 1}},
        "values that Unicode expands": {"known": dict.fromkeys(names[:10], "\ufdfa" * limits.VALUE_LENGTH)},
        "a graph that repeats an edge": {"graph": [names[:2]] * (SPARE.values // 3)},
        "3,000 corrections": {"events": [{"answer": {names[0]: usual[names[0]]}}] * 3000},
        "3,000 orders and cancellations": {"events": [{"order": items[:1]}, {"cancel": items[:1]}] * 1500},
        "a page with every item unavailable": {"events": [{"unavailable": items}], "page": {}},
        "a page with every item in its round": {
            "events": [],
            "policy": {"rounds": 2},
            "page": {"items": items},
        },
        "4 MiB of escapes": {"known": {names[0]: "\u00e9" * (ROOM // 6)}},
    }


async def post(app, body):
    """The status of the reply, and the processor's seconds."""
    path = "/v1/case" if body.startswith(b'{"events"') else "/v1/advise"
    scope = {"type": "http", "method": "POST", "path": path, "headers": [], "query_string": b""}
    sent = []

    async def receive():
        return {"type": "http.request", "body": body}

    async def send(message):
        sent.append(message)

    start = time.process_time()
    await app(scope, receive, send)
    return sent[0]["status"], time.process_time() - start


async def measure(path):
    app = create_app(path, token="")
    step = statistics.median([(await post(app, b"{}"))[1] for _ in range(100)])
    record("costly_requests", model=path, request="an ordinary step", ms=round(1e3 * step, 2))
    for name, request in costly_requests(askwise.load(path).info()).items():
        body = json.dumps(request).encode()
        status, seconds = min([await post(app, body) for _ in range(REPEATS)])
        is_within = seconds <= max(10 * step, 0.1)
        record("costly_requests", request=name, status=status, ms=round(1e3 * seconds, 1), within=is_within)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="A model file of a table.")
    warnings.simplefilter("ignore", askwise.AskwiseWarning)
    asyncio.run(measure(parser.parse_args().model))


if __name__ == "__main__":
    main()
