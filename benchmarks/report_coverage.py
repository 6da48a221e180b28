"""How often the report's 95% intervals hold the truth, beside the plain percentile bootstrap."""

import numpy as np

from upslope.core import statistics

TRIALS = 10_000
COUNTS = (3, 5, 10, 20)
random = np.random.default_rng(0)


def failing(share):
    return lambda size: random.normal(size=size) - 10 * (random.random(size) < share)


SHAPES = {
    "normal": lambda size: random.normal(size=size),
    "log-normal": lambda size: random.lognormal(size=size),
    "10% of seeds fail": failing(0.1),
    "30% fail": failing(0.3),
    "50% fail": failing(0.5),
}
RIVALS = {
    "the same": SHAPES["normal"],
    "one standard deviation better": lambda size: random.normal(1, size=size),
    "ten times as spread": lambda size: random.normal(0, 10, size),
    "better, but 30% fail": lambda size: failing(0.3)(size) + 4,
}


def mean_coverage(draw, count):
    truth = statistics.interquartile_mean(draw(1_000_000))
    centre, low, high = statistics.interquartile_band(draw((count, TRIALS)))
    # The plain interval holds the truth just when the stretched one holds this.
    stretched = centre + statistics.small_sample_stretch(count) * (truth - centre)
    ours, plain = (np.mean((low <= value) & (value <= high)) for value in (truth, stretched))
    return f"{ours:.0%} ({plain:.0%})"


def chance_coverage(draw, count):
    normal = SHAPES["normal"]
    truth = statistics.chance_higher(draw(1_000_000), normal(1_000_000))
    chances = (statistics.chance_higher(draw(count), normal(count)) for _ in range(TRIALS))
    intervals = (statistics.chance_interval(chance, count, count) for chance in chances)
    return f"{np.mean([low <= truth <= high for low, high in intervals]):.0%}"


def print_table(title, cases, coverage):
    print(f"| {title} | {' | '.join(f'{count} seeds' for count in COUNTS)} |")
    print("|---" + "|--:" * len(COUNTS) + "|")
    for name, draw in cases.items():
        print(f"| {name} | {' | '.join(coverage(draw, count) for count in COUNTS)} |")
    print()


if __name__ == "__main__":
    print_table("Scores", SHAPES, mean_coverage)
    print_table("Against normal scores, a setting that is", RIVALS, chance_coverage)
