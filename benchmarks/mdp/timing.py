"""Timing a solver in a child process, so that one that crawls can be stopped."""

import multiprocessing
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Contender = tuple[Callable[[], object], Callable[[object], np.ndarray]]
"""Building the model, and getting values from it."""

REPEAT_FOR = 0.25  # seconds; the quickest run counts


class Timing(NamedTuple):
    seconds: float
    building: float
    values: np.ndarray


def measure(contender: Contender, limit: float) -> Timing | None:
    """The quickest of several runs, or None if the first takes longer than `limit` seconds."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=_repeat, args=(contender, sender))
    child.start()
    sender.close()
    try:
        if not receiver.poll(limit):
            return None
        receiver.recv()
        return receiver.recv()
    except EOFError:
        return None
    finally:
        child.kill()
        child.join()


def _repeat(contender: Contender, sender) -> None:
    (build, solve), runs = contender, []
    while (spent := sum(run.seconds for run in runs)) < REPEAT_FOR or (len(runs) < 3 and spent < 3):
        start = time.perf_counter()
        model = build()
        built = time.perf_counter()
        values = solve(model)
        runs.append(Timing(time.perf_counter() - start, built - start, np.asarray(values)))
        del model
        if len(runs) == 1:
            sender.send("first run done")
    sender.send(min(runs, key=lambda run: run.seconds))
