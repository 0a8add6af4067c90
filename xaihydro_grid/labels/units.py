"""Whether two spellings name the same unit, and how UDUNITS spells one. Nothing is converted."""

import math
import re
from functools import lru_cache
from typing import Any

#: What climate files mean by words that pint or UDUNITS lack, or take for something else.
_MEANINGS = {
    r"(?i:(?:degrees?|deg|°)[ _]?c(?:elsius)?|celsius)|^C|(?<=\()C(?=\))": "degC",
    r"(?i:(?:degrees?|deg|°)[ _]?f(?:ahrenheit)?|fahrenheit)|^F|(?<=\()F(?=\))": "degF",
    r"(?i:(?:degrees?|deg|°)[ _]?k(?:elvin)?|kelvins?)": "K",
    r"Met(?:er|re)s?": "m",
    r"mb": "mbar",
    r"mon|mo": "month",
    r"a": "year",
    r"^(?i:none|unitless|dimensionless|fraction|-|\(?0 ?- ?1\)?)$": "1",
}
#: Spellings that are clear to people, but are no units: what is measured, and scales of link functions.
_REMARKS = {
    r"\b(\w?g) ?C\b": r"\1",
    r" of water equivalent": "",
    r"\blogit\b|\b(?:log|softplus)\w*\(.*\)": "1",
}
#: TeX's powers, UDUNITS' dots and powers of brackets, as in "m^{-2}", "kg.m-2" and "mm (3 h)-1"; and
#: temperatures as differences.
_NOTATIONS = {
    r"\{([-+]?\d+)\}": r"\1",
    r"\.(?=[^\W\d])(?!e[-+]?\d)|(?<=[\w)])(?<!\bper)\s+(?=\()": "*",
    r"\)(?=-?\d)": ")**",
    r"\bdeg(?=[CF])": "delta_deg",
}
#: pint would try to work out a tower such as 9**9**9.
_POWER_OF_NUMBER = re.compile(r"(\^|\*\*)[\s({+-]*(\d{3}|[\d.]+[\s)}]*(\^|\*\*))")
_LONGEST = 100


def same_units(first: str, second: str) -> bool:
    """Spellings that pint does not know are compared as text, without spaces."""
    if first == second:
        return True
    texts = [_as_meant(text) for text in (first, second)]
    ours, theirs = map(_quantity, texts)
    if ours is None or theirs is None:
        return len({"".join(text.split()) for text in texts}) == 1 or _same_powers(*texts)
    if texts[0] != texts[1] and not {"degC", "degF"}.isdisjoint(texts):  # these have zeros of their own
        return False
    return _are_equal(ours, theirs)


def require_same_units(name: str, given: str, expected: str, source: str) -> None:
    """Units that are not stated pass."""
    if given and expected and not same_units(given, expected):
        raise ValueError(
            f"{name!r} is in {given}, but {source} has it in {expected}. Convert it, and set its units."
        )


def udunits(units: str) -> str | None:
    """The units as they are if UDUNITS reads them as meant, else in a spelling that it does, else None."""
    import cf_units  # only writing needs it

    text = _as_meant(units)
    for remark, rest in _REMARKS.items():
        text = re.sub(remark, rest, text)

    def read(spelling: str) -> Any:
        try:
            with cf_units.suppress_errors():
                unit = cf_units.Unit(spelling)
        except ValueError:
            return None
        return None if unit.is_unknown() or unit.is_no_unit() else unit

    if (meant := read(text)) is not None:
        return units if (stated := read(units)) is not None and stated == meant else text
    if (quantity := _quantity(text)) is None:
        return None
    text = f"{float(quantity.magnitude):.12g} {quantity.units:cf}".removeprefix("1 ")
    return text if read(text) is not None else None


def _same_powers(first: str, second: str) -> bool:
    """Whether they differ only in notation, as "gC/m2" and "gC m-2" do."""
    unknown = [
        [word for word in re.findall(r"[^\W\d]+", text) if _quantity(word) is None]
        for text in (first, second)
    ]
    if len(unknown[0]) != 1 or unknown[0] != unknown[1]:
        return False
    # Candelas, which no climate file has, stand in for the word.
    ours, theirs = (_quantity(text.replace(unknown[0][0], "candela")) for text in (first, second))
    return ours is not None and theirs is not None and _are_equal(ours, theirs)


def _are_equal(ours: Any, theirs: Any) -> bool:
    return ours.dimensionality == theirs.dimensionality and math.isclose(ours.magnitude, theirs.magnitude)


def _as_meant(units: str) -> str:
    text = units.strip()
    for word, meaning in _MEANINGS.items():
        text = re.sub(rf"(?<![^\W\d])(?:{word})(?![^\W\d])", meaning, text)
    return text


@lru_cache(maxsize=256)
def _quantity(text: str) -> Any:
    """One of the unit, in base units, with temperatures as differences. None if pint cannot read it."""
    if len(text) > _LONGEST or _POWER_OF_NUMBER.search(text):
        return None
    from cf_xarray.units import units  # slow to import

    for notation, plain in _NOTATIONS.items():
        text = re.sub(notation, plain, text)
    try:
        return units.Quantity(units.parse_expression(text)).to_base_units()
    except Exception:  # its parser raises errors of many kinds
        return None
