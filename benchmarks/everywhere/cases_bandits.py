"""Cases for live bandits, their files, `simulate`, `replay` and `estimate`; see run.py."""

import json
import sqlite3
from contextlib import closing

COLUMNS = ["--action", "arm", "--reward", "reward", "--probability", "chance"]


def visitors(count, features=6, arms=5):
    """Contexts of mixed scales, and by [row, arm] whether that arm would get a click."""
    import numpy as np

    random = np.random.default_rng(7)
    x = random.normal(size=(count, features))
    logits = np.sin(x[:, :3] @ random.normal(size=(3, arms))) - 1
    return x * np.geomspace(0.01, 1000, features), random.logistic(size=logits.shape) < logits


def as_dicts(contexts):
    return [
        {f"x{place}": x for place, x in enumerate(row)} | {"city": f"city {step % 7}"}
        for step, row in enumerate(contexts.tolist())
    ]


def playing(contexts, clicks, **options):
    import upslope

    def play():
        with upslope.Bandit(range(clicks.shape[1]), seed=0, **options) as bandit:
            for context, click in zip(contexts, clicks, strict=True):
                decision = bandit.choose(context)
                bandit.reward(decision.id, click[decision.arm])

    return play


def plain_decisions(decisions, folder):
    return playing([None] * decisions, visitors(decisions)[1])


def many_arms(arms, folder):
    return playing([None] * 300, visitors(300, arms=arms)[1])


def durable_decisions(decisions, folder):
    return playing([None] * decisions, visitors(decisions)[1], path="b.db")


def contextual(rule, form=lambda contexts: contexts):
    def prepare(decisions, folder):
        contexts, clicks = visitors(decisions)
        return playing(form(contexts), clicks, rule=rule)

    return prepare


def wide_contexts(features, folder):
    return playing(*visitors(500, features))


def contextual_arms(arms, folder):
    return playing(*visitors(500, arms=arms))


def late_rewards(decisions, folder):
    import upslope

    def play():
        bandit = upslope.Bandit(range(5), seed=0, expire_after=3600)
        for id in reversed([bandit.choose().id for _ in range(decisions)]):
            bandit.reward(id, id % 3 == 0)

    return play


def changing_arms(arms, folder):
    import upslope

    bandit = upslope.Bandit(range(arms))

    def change():
        for arm in range(arms, arms + 100):
            bandit.add_arm(arm)
            bandit.retire_arm(arm - 1)

    return change


def status(arms, folder):
    import upslope

    bandit = upslope.Bandit(range(arms), "ucb", seed=0)
    for step in range(min(2 * arms, 5000)):
        bandit.reward(bandit.choose().id, step % 2)
    return bandit.status


def write_ledger(decisions, pending=False):
    """A long history, written at once in the documented format, and opened once."""
    import upslope

    upslope.Bandit(list("abcde"), seed=0, path="b.db").close()
    chances, ids = json.dumps([0.2] * 5), range(1, decisions + 1)
    kinds = ["decision"] if pending else ["decision", "reward"]
    with closing(sqlite3.connect("b.db")) as connection, connection:
        connection.executemany(
            "INSERT INTO decisions VALUES (?, 0, NULL, ?, 0.2, ?, ?, NULL, 0)",
            ((id, id % 5, chances, None if pending else id % 3 == 0) for id in ids),
        )
        connection.executemany(
            "INSERT INTO events (kind, decision) VALUES (?, ?)",
            ((kind, id) for id in ids for kind in kinds),
        )
    with upslope.Bandit.open("b.db") as bandit:
        bandit.status()


def on_ledger(command, *arguments, pending=False):
    def prepare(decisions, folder):
        write_ledger(decisions, pending)
        return ["bandit", command, "b.db", *arguments]

    return prepare


def open_ledger(decisions, folder):
    import upslope

    write_ledger(decisions)
    return lambda: upslope.Bandit.open("b.db").choose()


def choose_with_context(decisions, folder):
    contexts, clicks = visitors(decisions)
    playing(as_dicts(contexts), clicks, path="b.db")()
    return ["bandit", "choose", "b.db", "--context", json.dumps(as_dicts(contexts)[0])]


def new_command(arms, folder):
    return ["bandit", "new", "b.db", "--arms", ",".join(map(str, range(arms)))]


def simulate_command(steps, folder):
    return ["bandit", "simulate", "--means", "0.31,0.27,0.12,0.3", "--steps", steps]


def simulate_arms(arms, folder):
    import upslope

    means = [0.1 + 0.5 * arm / arms for arm in range(arms)]
    return lambda: upslope.bandits.simulate(means, steps=1000, seeds=4)


def log_of(rows, arms=5):
    import numpy as np
    import polars as pl

    contexts, clicks = visitors(rows)
    actions = np.random.default_rng(8).integers(arms, size=rows)
    rewards = 1 * clicks[np.arange(rows), actions % clicks.shape[1]]
    return pl.DataFrame(contexts).with_columns(arm=actions, reward=rewards, chance=1 / arms)


def estimate_command(policy):
    def prepare(rows, folder):
        log_of(rows).write_csv("log.csv")
        return ["bandit", "estimate", "log.csv", *COLUMNS, "--policy", policy]

    return prepare


def estimate_arms(arms, folder):
    import upslope

    log = log_of(100 * arms, arms)
    return lambda: upslope.bandits.estimate(log, "arm", "reward", "chance")


def estimate_function(rows, folder):
    import upslope

    def policy(context):
        return int(context["column_0"] > 0)

    log = log_of(rows)
    return lambda: upslope.bandits.estimate(log, "arm", "reward", "chance", policy)


def labelled(rows):
    import polars as pl

    contexts, _ = visitors(rows)
    return pl.DataFrame(contexts).with_columns(label=(contexts[:, 1:3] > 0).sum(axis=1))


def replay_command(rows, folder):
    labelled(rows).write_csv("table.csv")
    return ["bandit", "replay", "table.csv", "--label", "label"]


CASES = {
    "Bandit.choose, reward": (plain_decisions, "decisions", 100, 50_000),
    "Bandit.choose, reward: many arms": (many_arms, "arms", 10, 2_000),
    "Bandit.choose, reward: late": (late_rewards, "pending", 100, 20_000),
    "Bandit.choose, reward: durable": (durable_decisions, "decisions", 20, 200),
    "Bandit.choose(dict), reward": (contextual("auto", as_dicts), "decisions", 100, 1_000),
    "Bandit.choose(array), reward: wide": (wide_contexts, "features", 5, 100),
    "Bandit.choose(array), reward: many arms": (contextual_arms, "arms", 3, 50),
    "Bandit.choose(array), reward: linucb": (contextual("linucb"), "decisions", 100, 10_000),
    "Bandit.add_arm, retire_arm": (changing_arms, "arms", 10, 5_000),
    "Bandit.status": (status, "arms", 10, 2_000),
    "Bandit.open": (open_ledger, "decisions", 100, 10_000),
    "upslope bandit new": (new_command, "arms", 3, 1_000),
    "upslope bandit choose": (on_ledger("choose"), "decisions", 100, 10_000),
    "upslope bandit choose --context": (choose_with_context, "decisions", 50, 200),
    "upslope bandit reward": (on_ledger("reward", 1, 1, pending=True), "pending", 100, 10_000),
    "upslope bandit status": (on_ledger("status"), "decisions", 100, 10_000),
    "upslope bandit add-arm": (on_ledger("add-arm", "f"), "decisions", 100, 10_000),
    "upslope bandit retire-arm": (on_ledger("retire-arm", "a"), "decisions", 100, 10_000),
    "upslope bandit simulate": (simulate_command, "steps", 100, 4_000),
    "bandits.simulate: many arms": (simulate_arms, "arms", 3, 200),
    "upslope bandit replay": (replay_command, "rows", 100, 1_000),
    "upslope bandit estimate TABLE": (estimate_command("uniform"), "rows", 100, 50_000),
    "upslope bandit estimate --policy learn": (estimate_command("learn"), "rows", 100, 2_000),
    "upslope bandit estimate FILE": (on_ledger("estimate"), "decisions", 100, 10_000),
    "bandits.estimate: many arms": (estimate_arms, "arms", 5, 500),
    "bandits.estimate: function": (estimate_function, "rows", 100, 1_000),
}
