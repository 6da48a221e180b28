"""When should a machine that wears be replaced, and what does a rule of thumb cost?"""

import upslope

BROKEN = 10


def actions(wear):
    return ["replace"] if wear == BROKEN else ["run", "replace"]


def outcomes(wear, action):
    if action == "replace":
        yield 1.0, 0, 150.0 if wear == BROKEN else 60.0
    else:
        failure = 0.02 * wear
        yield failure, BROKEN, 2.0 * wear
        yield 0.4, wear + 1, 2.0 * wear
        yield 0.6 - failure, wear, 2.0 * wear


machine = upslope.MDP.from_function(outcomes, actions, start=0)
best = upslope.solve(machine, average=True, minimize=True)
print(best)

run_until_broken = {wear: actions(wear)[0] for wear in machine.states}
habit = upslope.evaluate_policy(machine, run_until_broken, average=True, minimize=True)
print(f"Running it until it breaks costs {habit.start_value - best.start_value:.2f} more a day.")
