"""What every verdict is made of."""

from typing import NamedTuple

from pyg_stock.report.page import Tone

LEVEL = 0.05
MIN_DAYS = 60
"""With fewer days the verdict claims nothing, however the figures look."""


class Call(NamedTuple):
    """A judgement: its short answer, its tone and its sentence for the headline."""

    answer: str
    tone: Tone
    sentence: str
