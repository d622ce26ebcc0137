"""From a vendor's fields to ours: one adjustment factor, and a VWAP where it can be trusted."""

import numpy as np

from pyg_stock.data.market import PRICE_FIELDS
from pyg_stock.data.reading.names import header_unit, plain

ROUNDING = 1.0005
SCALES = range(-2, 8)
"""Powers of ten between amount / volume and a price: lots, pence, thousands, lakhs and crores."""


def in_our_units(header: str, field: str, values: np.ndarray) -> np.ndarray:
    """A column with the multiple and the sign convention of its header applied."""
    if field in ("volume", "amount") and (unit := header_unit(header)) > 1:
        values = (values.astype(float) * unit).round(4)
    if plain(header) in ("prc", "bidlo", "askhi"):
        values = abs(values)  # CRSP marks a midpoint of bid and ask with a minus.
    return values


def standardise(values: dict[str, np.ndarray]) -> list[str]:
    """Reduce ``values`` to the fields of a market, in place, and say what was derived."""
    with np.errstate(all="ignore"):
        return [*_adjustment(values), *_vwap(values)]


def _adjustment(values: dict[str, np.ndarray]) -> list[str]:
    said = []
    adjusted = {
        name: values.pop(f"adj_{name}")
        for name in ("close", "open", "high", "low", "volume")
        if f"adj_{name}" in values
    }
    applied, divisor = values.pop("applied_factor", None), values.pop("adj_divisor", None)
    reference, change = values.pop("ex_rights_price", None), values.pop("ex_rights_change", None)
    if "close" not in values:
        values.update(adjusted)
        said += ["prices are adjusted; there is no quoted close"] * bool(adjusted)
    elif "adj_factor" in values:
        pass
    elif "close" in adjusted:
        values["adj_factor"] = _finite(adjusted["close"] / values["close"])
        said.append("adj_factor = adjusted close / close")
    elif divisor is not None:
        values["adj_factor"] = _finite(1 / divisor)
        said.append("adj_factor = 1 / the file's factor")
    elif applied is not None:
        values["adj_factor"] = applied
        for name in values.keys() & {*PRICE_FIELDS, "limit_up", "limit_down"}:
            values[name] = _finite(values[name] / applied)
        said.append("prices were adjusted: quoted price = price / factor; volume is as written")
    elif reference is not None or change is not None:
        values["ex_rights_price"] = values["close"] - change if reference is None else reference
        said.append("without an adj_factor, one is made where the previous close is ex-rights")
    return said


def _vwap(values: dict[str, np.ndarray]) -> list[str]:
    amount = values.pop("amount", None)
    if amount is None or "vwap" in values or not values.keys() >= {"volume", "high", "low"}:
        return []
    low, high = values["low"], values["high"]
    # Each row finds its own power of ten, so that no later row has a say.
    ratio = amount.astype(float) / values["volume"]
    power = np.round(np.log10(np.sqrt(low.astype(float) * high) / ratio))
    price = ratio * 10**power
    fits = (price * ROUNDING >= low) & (price <= high * ROUNDING) & np.isin(power, SCALES)
    values["vwap"] = np.where(fits, np.minimum(np.maximum(price, low), high), np.nan)
    if 2 * fits.sum() < np.isfinite(price).sum() or not fits.any():
        return ["amount / volume is mostly outside the day's range, so most bars have no VWAP"]
    usual = int(np.median(power[fits]))
    units = {-2: " (volume in lots of 100)", 1: " (lots of 100, amount in thousands)"}
    scale = f" x {10.0**usual:g}{units.get(usual, '')}" if usual else ""
    return [f"vwap = amount / volume{scale}, where that is within the day's range"]


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(abs(values) < 3e38, values, np.nan)
