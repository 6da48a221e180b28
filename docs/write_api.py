"""Write api.md from the docstrings: `python docs/write_api.py`. A test says when it is stale."""

import re
from importlib import import_module
from pathlib import Path

import griffe

DOCS = Path(__file__).resolve().parent
PUBLIC = ("upslope", "upslope.bandits", "upslope.mdp", "upslope.online", "upslope.tabular")
SECTIONS = {
    "Training": "train load evaluate watch export Settings Policy Run Runs Metrics CompiledEnv "
    "deep.scoring.Evaluation deep.scoring.Score deep.model_runs.ExactEvaluation "
    "deep.replay.Recording deep.exporting.Export",
    "Sweeps and reports": "sweep Sweep sweeps.record.Trial report reports.result.Report "
    "reports.comparison.Comparison reports.comparison.Entry reports.comparison.Chance",
    "Solving": "solve evaluate_policy MDP mdp.Solution mdp.simulate mdp.Estimate mdp.History "
    "mdp.Outcomes mdp.open_model mdp.is_model",
    "Measuring": "explore experiments.Exploration experiments.Learning tabular.Learner "
    "tabular.Problem tabular.Episode gradients experiments.Estimators experiments.Estimator "
    "tabular.exact_gradient tabular.Gradient",
    "Bandits": "Bandit bandits.Decision bandits.Status bandits.ArmStatus bandits.simulate "
    "bandits.Simulation bandits.RegretCurve bandits.replay bandits.Replay bandits.estimate "
    "bandits.Estimate bandits.Estimator",
    "Streams": "OnlineClassifier stream online.StreamResult online.Hindsight",
    "Common to all": "InputError UpslopeError core.result.Result core.intervals.Interval",
}
INTERNAL = re.compile(
    r"(?!Result\.).*\.(summary|to_dict|of)|Policy\.(player|probability_columns)|Run\.title|"
    r"MDP\.(rows|pair_action|outcome_reward|given_start|grid|by_action|check_table_size)|"
    r"Sweep\.merits|Trial\.under_way|Comparison\.telling_settings|Entry\.(curves|costs)|"
    r".*\.(record|weights|linear_features)"
)
HEAD = """# API reference

`docs/write_api.py` makes this page from the docstrings. Types are in the source. A class that is
shown without `upslope.` is one that calls return; its module may change.
"""


def text_of(found):
    """The docstring as Markdown."""
    parts = []
    for section in found.docstring.parse("google", warnings=False):
        kind, value = section.kind.value, section.value
        if kind == "text":
            parts.append(one_line(value))
        elif kind == "returns":
            parts.append("Returns: " + " ".join(one_line(item.description) for item in value))
        elif kind == "raises":
            parts += [f"Raises `{item.annotation}`: {one_line(item.description)}" for item in value]
        elif kind in ("parameters", "attributes"):
            parts.append("\n".join(bullet(item.name, item.description) for item in value))
    return "\n\n".join(parts)


def one_line(text):
    return re.sub(r"(?<!\n)\n(?![\n ])", " ", text)


def bullet(name, text):
    return f"- `{name}`: {' '.join(text.split())}"


def call(name, function):
    shown, starred = [], False
    for parameter in function.parameters:
        stars = {"variadic positional": "*", "variadic keyword": "**"}.get(parameter.kind.value, "")
        if parameter.kind.value == "keyword-only" and not starred:
            shown.append("*")
        starred = starred or bool(stars) or parameter.kind.value == "keyword-only"
        default = "" if stars or parameter.default is None else f"={parameter.default}"
        if parameter.name not in ("self", "cls"):
            shown.append(stars + parameter.name + default)
    return f"{name}({', '.join(shown)})"


def describe(package, name):
    module, _, short = f"upslope.{name}".rpartition(".")
    found = package[getattr(import_module(module), short).__module__.partition(".")[2]][short]
    title = f"upslope.{name}" if module in PUBLIC else short
    made_by = found if found.is_function else found.members.get("__init__")
    parts = [f"### `{title}`"]
    if made_by and made_by.lineno and title != short and short != "Policy":
        parts.append(f"`{call(short, made_by)}`")
    parts.append(text_of(found))
    members = [
        member
        for member in ([] if found.is_function else found.members.values())
        if member.docstring
        and not member.name.startswith("_")
        and not INTERNAL.fullmatch(f"{short}.{member.name}")
    ]
    named = {call(m.name, m) if m.is_function else m.name + default_of(m): m for m in members}
    brief = {name: m for name, m in named.items() if "\n\n" not in m.docstring.value}
    parts.append("\n".join(bullet(name, m.docstring.value) for name, m in brief.items()))
    for name, member in named.items():
        if name not in brief:
            parts += [f"#### `{short}.{name}`", text_of(member)]
    return "\n\n".join(filter(None, parts))


def default_of(attribute):
    is_setting = attribute.parent.name == "Settings" and attribute.value
    return f"={attribute.value}".replace("field(default_factory=dict)", "{}") if is_setting else ""


def page():
    package = griffe.load("upslope", search_paths=[DOCS.parent / "src"], allow_inspection=False)
    links = " · ".join(f"[{title}](#{title.lower().replace(' ', '-')})" for title in SECTIONS)
    parts = [HEAD + "\n" + links]
    for title, names in SECTIONS.items():
        parts += [f"## {title}", *(describe(package, name) for name in names.split())]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    (DOCS / "api.md").write_text(page(), "utf-8")
