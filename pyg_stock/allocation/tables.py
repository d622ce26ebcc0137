"""The tables that come with a portfolio: lists of stocks, and a vendor's risk model."""

import re
from typing import Any

import pandas as pd

from pyg_stock.data import read_table
from pyg_stock.data.reading.forms import Form
from pyg_stock.errors import UserError

_ADVICE_ON_OPTIONS = re.compile(r"(?<=\. )[^.]*--(column|date-format|decimal).*", re.DOTALL)


def read_plainly(source: Any, form: Form, unique: bool = True) -> pd.DataFrame:
    """:func:`read_table`, with advice that needs no reading options, which these tables lack."""
    try:
        return read_table(source, form, unique=unique)
    except UserError as error:
        advice = (
            f"Name the columns {', '.join(form.needs)} and so on, write dates as 2021-06-30, and "
            "numbers as 0.25."
        )
        error.args = (_ADVICE_ON_OPTIONS.sub(advice, str(error)),)
        raise
