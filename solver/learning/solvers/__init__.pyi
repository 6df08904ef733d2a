from .cycle import Cycle as Cycle
from .cycle import TimedEvent as TimedEvent
from .equilibrium import relax as relax
from .explicit import ExplicitStepper as ExplicitStepper
from .implicit import ImplicitStepper as ImplicitStepper
from .loading import apply_inputs as apply_inputs
from .stepper import Stepper as Stepper
from .tolerances import error_control as error_control
