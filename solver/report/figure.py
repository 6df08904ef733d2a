"""A figure with its caption."""

from dataclasses import dataclass

from matplotlib.animation import Animation
from matplotlib.figure import Figure


@dataclass(frozen=True)
class ReportFigure:
    """A Matplotlib figure of the report, with its name, caption and optional animation."""

    name: str  # a few lower-case words joined by hyphens, unique within the stage
    caption: str
    figure: Figure
    stage: str | None = None  # None for a figure that compares stages
    animation: Animation | None = None

    @property
    def qualified_name(self) -> str:
        """The name with the stage as a prefix, which is unique within the report."""
        return f"{self.stage}-{self.name}" if self.stage else self.name
