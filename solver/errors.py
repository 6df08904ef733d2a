"""Exceptions and warnings whose message is written for the user, and needs no traceback."""


class StudyError(ValueError):
    """Invalid input, rejected before any work. The message names the file and the parameter or line."""


class NotAFileNameError(ValueError):
    """A parameter that takes a file or a table received a value of another type."""


class RunError(RuntimeError):
    """A simulation cannot continue. The message states where it stopped and why."""


class CollapseError(RunError):
    """An edge of a spring network shrank to zero length: a property of the model, not a numerical failure."""


class OutputError(OSError):
    """Results could not be written. Finished runs are kept, and repeating the command resumes the job."""


class WalltimeExceededError(Exception):
    """The job reached its wall time limit. All completed work is saved."""


class StudyWarning(UserWarning):
    """A study is valid, but its parameters are probably unintended or one of its results is unreliable."""
