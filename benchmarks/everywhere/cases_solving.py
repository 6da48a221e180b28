"""Cases for building and solving models; run.py describes the protocol."""

import numpy as np

import upslope

ACTIONS, SUCCESSORS = 3, 4


def ring(states):
    """Moves go mostly to nearby states and sometimes anywhere; rewards are random."""
    random, shape = np.random.default_rng(states), (states * ACTIONS, SUCCESSORS)
    state, action = np.divmod(np.arange(shape[0]), ACTIONS)
    reach = np.where(random.random(shape) < 0.05, states, 12)
    successor = (state[:, None] + random.integers(-reach, reach)) % states
    chances = random.dirichlet(np.ones(SUCCESSORS), shape[0])
    return state, action, random.normal(size=shape[0]), successor, chances


def ring_pairs(states):
    from scipy import sparse

    *pairs, successor, chances = ring(states)
    first = np.arange(0, successor.size + 1, SUCCESSORS)
    return *pairs, sparse.csr_array(
        (chances.ravel(), successor.ravel(), first), (len(chances), states)
    )


def ring_frame(states):
    import polars as pl

    state, action, reward, successor, chances = ring(states)
    columns = {
        "state": state.repeat(SUCCESSORS),
        "action": action.repeat(SUCCESSORS),
        "next_state": successor.ravel(),
        "probability": chances.ravel(),
        "reward": reward.repeat(SUCCESSORS),
    }
    return pl.DataFrame(columns).with_columns(
        ("site " + pl.col("state", "next_state").cast(str)).name.keep()
    )


def field(cells):
    """A square map with scattered walls and traps."""
    side = round(cells**0.5)
    drawn = np.random.default_rng(cells).choice(list(".#T"), (side, side), p=[0.89, 0.1, 0.01])
    drawn[0, 0], drawn[-1, -1] = "S", "G"
    return "slip: 0.1\nstep: -0.01\n" + "\n".join(map("".join, drawn))


def from_arrays(cells, folder):
    states, random = round((cells / ACTIONS) ** 0.5), np.random.default_rng(cells)
    P = random.dirichlet(np.ones(states), (states, ACTIONS))
    return lambda: upslope.MDP.from_arrays(P, P[..., 0])


def from_pairs(states, folder):
    pairs = ring_pairs(states)
    return lambda: upslope.MDP.from_pairs(*pairs)


def from_frame(states, folder):
    frame = ring_frame(states)
    return lambda: upslope.MDP.from_frame(frame).to_frame()


def from_function(states, folder):
    def outcomes(state, jump):
        return [(0.7, (state + jump) % states, 1.0), (0.3, state // 2, 0.0)]

    return lambda: upslope.MDP.from_function(outcomes, [1, 2, 5], 0)


def from_map(cells, folder):
    text = field(cells)
    return lambda: upslope.MDP.from_map(text)


def from_env(cells, folder):
    import gymnasium

    rows = field(cells).translate(str.maketrans(".#T", "FFH")).splitlines()[2:]
    env = gymnasium.make("FrozenLake-v1", desc=rows)
    return lambda: upslope.MDP.from_env(env)


def read_npz(cells, folder):
    states = round((cells / ACTIONS) ** 0.5)
    *_, reward, P = ring_pairs(states)
    np.savez_compressed("model.npz", P=P.toarray().reshape(states, ACTIONS, -1), R=reward[:states])
    return lambda: upslope.MDP.read("model.npz")


def to_env(steps, folder):
    env = upslope.MDP.from_pairs(*ring_pairs(100)).to_env()
    return lambda: (env.reset(seed=0), [env.step(1) for _ in range(steps)])


def solving(**criterion):
    def prepare(states, folder):
        mdp = upslope.MDP.from_pairs(*ring_pairs(states))
        return lambda: upslope.solve(mdp, **criterion)

    return prepare


def until_termination(cells, folder):
    mdp = upslope.MDP.from_map(field(cells).replace("#", "."))
    return lambda: upslope.solve(mdp, 1)


def erratic_policy(cells, folder):
    mdp = upslope.MDP.from_map(field(cells))
    policy = np.random.default_rng(0).integers(4, size=mdp.n_states)
    return lambda: upslope.evaluate_policy(mdp, policy, 0.999)


def simulate(episodes, folder):
    mdp = upslope.MDP.from_pairs(*ring_pairs(1000))
    return lambda: upslope.mdp.simulate(mdp, "uniform", episodes, horizon=50)


def table_command(states, folder):
    ring_frame(states).write_csv("model.csv")
    return ["solve", "model.csv", "--gamma", 0.98, "--json"]


def map_command(cells, folder):
    (folder / "map.txt").write_text(field(cells))
    return ["solve", "map.txt", "--gamma", 0.98, "--out", "values.csv", "--plot", "values.png"]


def policy_command(states, folder):
    frame = ring_frame(states)
    frame.write_parquet("model.parquet")
    frame.select("state", "action").unique("state").write_csv("policy.csv")
    return ["solve", "model.parquet", "--gamma", 0.98, "--policy", "policy.csv"]


CASES = {
    "MDP.from_arrays": (from_arrays, "cells", 300, 3_000_000),
    "MDP.from_pairs": (from_pairs, "states", 100, 50_000),
    "MDP.from_frame, to_frame": (from_frame, "states", 100, 20_000),
    "MDP.from_function": (from_function, "states", 100, 10_000),
    "MDP.from_map": (from_map, "cells", 100, 100_000),
    "MDP.from_env": (from_env, "cells", 100, 2_500),
    "MDP.read(npz)": (read_npz, "cells", 300, 3_000_000),
    "MDP.to_env": (to_env, "steps", 100, 10_000),
    "solve(gamma)": (solving(gamma=0.99), "states", 100, 20_000),
    "solve(horizon)": (solving(horizon=50), "states", 100, 20_000),
    "solve(average)": (solving(average=True), "states", 100, 10_000),
    "solve(gamma=1)": (until_termination, "cells", 100, 10_000),
    "evaluate_policy": (erratic_policy, "cells", 100, 20_000),
    "mdp.simulate": (simulate, "episodes", 100, 10_000),
    "upslope solve TABLE --json": (table_command, "states", 100, 30_000),
    "upslope solve MAP --out --plot": (map_command, "cells", 100, 100_000),
    "upslope solve TABLE --policy": (policy_command, "states", 100, 30_000),
}
