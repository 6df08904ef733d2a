from . import errors as errors
from .api.calls import analyse as analyse
from .api.calls import design as design
from .api.calls import evaluate_task as evaluate_task
from .api.calls import fit as fit
from .api.calls import grow as grow
from .api.calls import train as train
from .api.calls import train_controller as train_controller
from .api.filaments import Filaments as Filaments
from .api.filaments import read_filaments as read_filaments
from .api.results import Results as Results
from .api.results import Run as Run
from .api.spring_network import SpringNetwork as SpringNetwork
from .api.studies import check as check
from .api.studies import load as load
from .api.studies import run as run
from .errors import OutputError as OutputError
from .errors import RunError as RunError
from .errors import StudyError as StudyError
from .errors import StudyWarning as StudyWarning
from .learning.model.laws import gate as gate
from .network.frames import Frame as Frame

__version__: str
