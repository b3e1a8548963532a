"""Servers on loopback and a model of time steps, for the tests of the service and its page."""

import socket
import threading
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import uvicorn

import askwise


def time_steps(count):
    """A model of the ordered items t1, t2, ..."""
    names = [f"t{step + 1}" for step in range(count)]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, count)), columns=names)
    model = askwise.Classifier(method="dime", ordered=True, effort=0.01, baseline=False)
    return model.fit(X, X.sum(axis=1) > 0)


def until(condition, seconds=120):
    """The first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


@contextmanager
def served(app):
    """Run `app` on a thread of this process, and yield its address."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            until(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
