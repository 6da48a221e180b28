from .estimation import Estimate as Estimate, estimate as estimate
from .estimators import Estimator as Estimator
from .live import Bandit as Bandit, Decision as Decision
from .replaying import Replay as Replay, replay as replay
from .simulation import RegretCurve as RegretCurve, Simulation as Simulation, simulate as simulate
from .standings import ArmStatus as ArmStatus, Status as Status
