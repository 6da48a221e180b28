"""Cases for `explore` and `gradients`; run.py describes the protocol."""


def explore_command(episodes, folder):
    return ["explore", "river-swim", "--episodes", episodes, "--json"]


CASES = {
    "upslope explore": (explore_command, "episodes", 100, 2_000),
}
