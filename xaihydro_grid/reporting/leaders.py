"""Which driver leads, where the target bears that out."""

from collections.abc import Iterator

import pandas as pd
import xarray as xr

from ..analysis.drivers import dominant_driver
from ..labels.drivers import as_driver_map
from ..labels.regions import categories
from ..plot.colors import UNDECIDED
from .atlas import Atlas
from .digest import Digest
from .parts import Finding, Gallery, listing, percent
from .study import Study

_CLOSE = 0.2
_MEASURES = {"shap": "mean |SHAP|", "breakdown": "mean |break-down|", None: "permutation importance"}


class Leaders:
    """A driver is named where it is the largest, and also clearly explains the most of the target."""

    def __init__(self, digest: Digest, atlas: Atlas, study: Study) -> None:
        self.digest, self.atlas, self.study = digest, atlas, study
        self.measure = _MEASURES[digest.attribution]
        self.by_size = dominant_driver(digest.maps["share"].where(digest.trusted))
        self.unchecked = self._why_unchecked()
        self.by_skill = self.by_size
        if not self.unchecked:
            self.by_skill = dominant_driver(digest.maps["clearly_explains"].where(digest.trusted))
        self.named = (self.by_size == self.by_skill).reset_coords(drop=True) & digest.any_skill

    def _why_unchecked(self) -> str:
        if "clearly_explains" not in self.digest.maps:
            return "the cube has no target to check it against"
        if self.study.may_be_in_sample:
            return "the model may have been trained on the rows that would check it"
        return "too few rows were explained to check it" if self.digest.few_rows else ""

    def areas(self, leading: xr.DataArray) -> pd.Series:
        """The share of the area that each driver leads, the largest first."""
        known = self.by_size.notnull().reset_coords(drop=True)
        shares = {
            name: float(self.atlas.mean(leading == code, known)) for name, code in categories(leading).items()
        }
        return pd.Series(shares).sort_values(ascending=False, kind="stable")

    def _ranking(self, leading: xr.DataArray) -> str:
        led = self.areas(leading)
        first, *others = led.index[led > 0][:3]
        if self.atlas.single:
            return str(first)
        rest = f", then {listing(f'{name} ({percent(led[name])})' for name in others)}" if others else ""
        return f"{first} in {percent(led[first])} of {self.atlas.scope}{rest}"

    def findings(self) -> Iterator[Finding]:
        atlas, target, known = self.atlas, self.study.target, self.by_size.notnull()
        if not self.digest.any_skill:
            yield Finding("Drivers", "No dominant driver is named, as the model has no skill.", caution=True)
            return
        is_named = float(atlas.mean(self.named, known)) >= 0.5
        text = (
            self._leader() if is_named else "No dominant driver is named: size and skill do not agree on one."
        )
        if self.unchecked and self.digest.attribution:
            text += f" That is by size alone: {self.unchecked}."
        question = self.study.question(self.digest.maps["share"])
        yield Finding("Drivers", f"{text} {question}", caution=not is_named)
        if (known & ~self.named).any():
            where = "Here" if atlas.single else f"In {atlas.share(~self.named, known)} of {atlas.scope}"
            text = (
                f"{where}, the driver with the largest {self.measure} is not clearly the one that explains "
                f"the most variance of {target}. Fitted noise can make attributions large, especially in a "
                "driver with many lags."
            )
            if self.by_skill.notnull().any():
                text += f" The leader by skill is {self._ranking(self.by_skill)}."
            yield Finding("Size and skill", text, caution=not is_named)

    def _leader(self) -> str:
        atlas, share = self.atlas, self.digest.maps["share"]
        ranking = self._ranking(self.by_size.where(self.named))
        if atlas.single:
            part = float(atlas.mean(share.sel(driver=ranking)))
            return f"The strongest is {ranking}, with {percent(part)} of the {self.measure}."
        text = f"The dominant driver of {self.study.target} is {ranking}."
        if int((atlas.mean(share) > 0).sum()) > 1:
            close = atlas.share(self.by_size["margin"] < _CLOSE, self.by_size.notnull())
            text += f" The runner-up is within {_CLOSE:.0%} of the leader in {close} of it."
        return text

    def maps(self) -> Iterator[Gallery]:
        atlas, maps = self.atlas, self.digest.maps
        mapped = dominant_driver(atlas.flat(maps["share"]))
        caption = f"The dominant driver has the largest {self.measure}"
        if not self.unchecked:
            caption += ", and explains the most variance; where none does both, the cell is undecided"
        yield Gallery(f"{caption}.", atlas.map(self.where_named(mapped), "Dominant driver"), leads=True)
        if not self.unchecked and self.digest.any_skill and (self.by_size.notnull() & ~self.named).any():
            by_skill = dominant_driver(atlas.flat(maps["clearly_explains"]))
            yield Gallery(
                f"Left, the largest {self.measure}. Right, the driver that explains the most of the variance "
                f"of {self.study.target}, where any explains more than chance would.",
                atlas.map(mapped, "Leader by size") + atlas.map(by_skill, "Leader by skill"),
            )

    def where_named(self, leading: xr.DataArray) -> xr.DataArray:
        """A flat map of leaders, with a class of its own for the cells in which none is named."""
        doubted = self.atlas.mostly(self.by_size.notnull().reset_coords(drop=True) & ~self.named)
        if not doubted.any():
            return leading
        names = list(categories(leading))
        return as_driver_map(leading.where(~doubted.variable, len(names)), [*names, UNDECIDED])
