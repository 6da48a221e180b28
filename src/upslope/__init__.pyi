from . import bandits as bandits, mdp as mdp, online as online, tabular as tabular
from .bandits import Bandit as Bandit
from .core.errors import InputError as InputError, UpslopeError as UpslopeError
from .deep.compiled.protocol import CompiledEnv as CompiledEnv
from .deep.exporting import export as export
from .deep.folder import load as load
from .deep.metrics import Metrics as Metrics
from .deep.policy import Policy as Policy
from .deep.replay import evaluate as evaluate, watch as watch
from .deep.run import Run as Run
from .deep.seeds import Runs as Runs
from .deep.settings import Settings as Settings
from .deep.train import train as train
from .experiments import explore as explore, gradients as gradients
from .mdp import MDP as MDP, evaluate_policy as evaluate_policy, solve as solve
from .online import OnlineClassifier as OnlineClassifier, stream as stream
from .reports.reporting import report as report
from .sweeps.record import Sweep as Sweep
from .sweeps.sweeping import sweep as sweep
