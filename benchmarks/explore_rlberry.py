"""rlberry's UCBVI on a model saved by `explore_speed.py`, which runs this in rlberry's environment.

It prints, for each way of running it, the episodes a second and the exact value of the policy
that it then recommends.
"""

import json
import sys
import time

import numba
import numpy as np
from rlberry.envs import FiniteMDP
from rlberry_scool.agents.ucbvi import ucbvi

SECONDS = 1.5


def measure(model, **settings):
    P, R, horizon = model["P"], model["R"], int(model["horizon"])
    env = FiniteMDP(R, P, int(model["start"]))
    agent = ucbvi.UCBVIAgent(env, horizon=horizon, seeder=0, **settings)
    agent.set_writer(None)
    agent.fit(2)
    episodes, started = 0, time.perf_counter()
    while (seconds := time.perf_counter() - started) < SECONDS:
        agent._run_episode()  # `fit` would also plan a policy to recommend, at each call
        episodes += 1
    agent.fit(0)
    states, values = np.arange(len(R)), np.zeros(len(R))
    for actions in agent.Q_policy.argmax(2)[::-1]:
        values = R[states, actions] + P[states, actions] @ values
    return {"rate": episodes / seconds, "value": values[model["start"]]}


def main():
    model = np.load(sys.argv[1])
    found = {"as shipped": measure(model)}
    # Its loops were written for Numba, which this release no longer applies to them.
    for name in ("backward_induction_reward_sd", "update_value_and_get_action"):
        setattr(ucbvi, name, numba.njit(getattr(ucbvi, name)))
    found["with Numba"] = measure(model)
    found["real-time DP, with Numba"] = measure(model, real_time_dp=True)
    print(json.dumps(found))


if __name__ == "__main__":
    main()
