from . import examples as examples
from .model import MDP as MDP, Outcomes as Outcomes
from .simulation import Estimate as Estimate, History as History
from .solution import Solution as Solution
from .solving import evaluate_policy as evaluate_policy, simulate as simulate, solve as solve
from .sources import BUILT_IN as BUILT_IN, is_model as is_model, open_model as open_model
