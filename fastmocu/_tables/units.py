"""Numbers that are written with a unit or a currency, such as 51.3 kg and USD 51.3."""

import re
from collections import Counter
from typing import Any

from fastmocu._tables import cells, codes
from fastmocu._tables.series import holds_words, pd, refuse

# Any other word in front makes a name, such as Room 12.
_CODES = (
    "USD EUR GBP JPY CNY RMB INR CHF CAD AUD NZD SEK NOK DKK ISK PLN CZK HUF RON BGN RUB UAH TRY "
    "BRL MXN ARS CLP COP PEN ZAR NGN KES EGP AED SAR QAR ILS KRW HKD TWD SGD MYR THB IDR PHP VND "
    "PKR BDT LKR"
)
_CURRENCY = r"[A-Z]{0,2}[$£¥\u20a0-\u20c0]|(?:Rs|Rp|kr)\.?|" + _CODES.replace(" ", "|")
_UNIT = r"(?:(?:sq|cu|fl|square|cubic)\.? )?(?![²³¹¼-¾⁰-⅞])(?:[^\W\d_]|°)[^\s\d]{0,11}\d?"
_FIGURE = r"[-+\u2212]?\d(?:[\d.,' ]*\d)?"
_BEFORE = re.compile(rf"(-?)({_CURRENCY}) ?({_FIGURE})")
_AFTER = re.compile(rf"({_FIGURE}) ?([%$£¥\u20a0-\u20c0]|{_UNIT}(?: per [a-z]+)?)")
_FEW = 5  # so few different cells are categories, and more different units are words


def _split(cell: Any) -> tuple[Any, str]:
    """Part a cell into its number and its unit in the singular, which is "" if it has none."""
    if not isinstance(cell, str) or cells.decimal_marks(cell):
        return cell, ""
    if found := _BEFORE.fullmatch(cell):
        return found[1] + found[3], found[2]
    if found := _AFTER.fullmatch(cell):
        return found[1], re.sub(r"(?<=[a-zA-Z]{2})s$", "", found[2])
    return cell, ""


def unit_of(column: Any, most_categories: int) -> str:
    """Find the one unit of a column's numbers, or return "". Refuse a mix of units."""
    if not holds_words(column):
        return ""
    times = Counter(column.dropna())
    units = {cell: unit for cell in times if (unit := _split(cell)[1])}
    plain = [cell for cell in times if cells.decimal_marks(str(cell))]
    if len(units) <= _FEW or sum(times[cell] for cell in [*units, *plain]) <= 0.8 * times.total():
        return ""
    kinds = Counter(units.values())
    if len(times) <= most_categories and (len(kinds) > 1 or len(units) < len(times)):
        # A few choices, such as 1 year, 2 years and 10+ years, are categories.
        has_band = any(re.search(r"\d", str(cell)) for cell in times.keys() - {*units, *plain})
        if has_band or 2 * len(times) <= times.total():
            return ""
    usual = kinds.most_common(1)[0][0]
    if len(kinds) > 1:
        # Seats such as 12A and 12B are names.
        is_measured = any(re.search(r"[ .,]", cell) for cell in units)
        if len(kinds) > _FEW or not is_measured:
            return ""
    odd = [*plain, *(cell for cell in units if units[cell] != usual)]
    if odd and codes.holds_codes(column):
        return ""
    why = f"but other rows have a number with a unit, {usual!r}. Use one unit, in all rows or none"
    refuse(column, column.isin(odd), why)
    return usual


def only_unit(column: Any) -> str:
    """Find the unit that all text cells have, however few they are, or return ""."""
    found = {_split(cell)[1] for cell in column.dropna() if isinstance(cell, str)}
    return found.pop() if len(found) == 1 else ""


def without_unit(column: Any, unit: str) -> Any:
    """Take this unit off the cells that have it."""
    if not unit:
        return column
    parts = ((cell, *_split(cell)) for cell in column.tolist())
    bare = [number if own == unit else cell for cell, number, own in parts]
    return pd.Series(bare, column.index, object, column.name)
