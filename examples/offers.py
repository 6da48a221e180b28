"""Ask a log what other offers would have earned, where a plain average misleads."""

import numpy as np

from upslope.bandits import estimate

# Loyal customers buy anyway, and were mostly sent the thank-you note. Others like a coupon.
random = np.random.default_rng(0)
loyal = random.random(6000) < 0.4
chance_of_note = np.where(loyal, 0.85, 0.15)
note = random.random(6000) < chance_of_note
bought = random.random(6000) < np.where(loyal, np.where(note, 0.7, 0.6), np.where(note, 0.05, 0.3))
log = {
    "loyal": loyal,
    "offer": np.where(note, "note", "coupon"),
    "bought": bought,
    "chance": np.where(note, chance_of_note, 1 - chance_of_note),
}

print(f"Plain averages: note {bought[note].mean():.2f}, coupon {bought[~note].mean():.2f}")
for policy in ("note", "coupon", "learn"):  # the true values are 0.31, 0.42 and 0.46
    print()
    print(estimate(log, "offer", "bought", "chance", policy))
