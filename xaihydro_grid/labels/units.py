"""Whether two spellings name the same unit. Nothing is converted."""

import re
from collections import Counter

_ALIASES = {
    "d": "day days",
    "h": "hr hour hours",
    "s": "sec second seconds",
    "month": "mon months mo",
    "year": "yr years a",
    "m": "meter meters metre metres",
    "mm": "millimeter millimeters millimetre millimetres",
    "in": "inch inches",
    "k": "kelvin degk",
    "degc": "c celsius degcelsius",
    "degf": "f fahrenheit degfahrenheit",
    "%": "percent",
    "hpa": "mbar mb millibar millibars",
    "w": "watt watts",
    "": "none unitless dimensionless fraction",
}
_CANONICAL = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}


def _powers(units: str) -> dict[str, int]:
    text = units.translate(str.maketrans("²³¹⁻", "231-", "^{}")).replace("**", "").lower()
    text = re.sub(r"(degrees?|deg|°)[ _]?", "deg", text.replace(" per ", "/"))
    text = re.sub(r"/\s*\((.*?)\)", lambda inside: "/" + "/".join(inside[1].split()), text)
    powers: Counter[str] = Counter()
    for divided, name, power in re.findall(r"(/?)\s*([^\W\d]+|%|\.?\d[\d.]*(?:e[-+]?\d+)?)(-?\d*)", text):
        powers[_CANONICAL.get(name, name)] += (-1 if divided else 1) * int(power.rstrip("-") or 1)
    return {name: power for name, power in powers.items() if power and name not in ("", "1")}


def require_same_units(name: str, given: str, expected: str, source: str) -> None:
    """Units that are not stated pass."""
    if given and expected and _powers(given) != _powers(expected):
        raise ValueError(
            f"{name!r} is in {given}, but {source} has it in {expected}. Convert it, and set its units."
        )
