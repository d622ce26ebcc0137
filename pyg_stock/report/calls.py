"""What every verdict is made of."""

from typing import NamedTuple

from pyg_stock.evaluation.uncertainty import LEVEL, MIN_DAYS
from pyg_stock.report.page import Tone

__all__ = ["LEVEL", "MIN_DAYS", "Call"]


class Call(NamedTuple):
    """A judgement: its short answer, its tone and its sentence for the headline."""

    answer: str
    tone: Tone
    sentence: str
