"""Choose a place for lunch on 300 days, and learn that the weather matters."""

import random

import upslope

ENJOYED = {
    "noodles": {"sun": 0.5, "rain": 0.5},
    "salad": {"sun": 0.9, "rain": 0.1},
    "hotpot": {"sun": 0.3, "rain": 0.9},
}

world = random.Random(0)
bandit = upslope.Bandit(list(ENJOYED), seed=0)  # with path="lunch.db" it survives restarts
for _ in range(300):
    weather = world.choice(["sun", "rain"])
    decision = bandit.choose({"weather": weather})
    bandit.reward(decision.id, world.random() < ENJOYED[decision.arm][weather])

print(bandit.status())
for weather in ("sun", "rain"):
    print(f"In {weather}: {bandit.choose({'weather': weather}).arm}")
