"""What a reader must know of the set-up: which rows were explained, and what it could not show."""

from collections.abc import Iterator, Mapping
from typing import Any

import xarray as xr

from ..plot.labels import number
from .atlas import Atlas
from .digest import Digest
from .parts import Finding, Part, counted, listing, percent
from .study import Study

#: A seasonal cycle is worth a word from this share of the target's variance.
_SEASONAL = 0.25


def rows(digest: Digest, atlas: Atlas, study: Study) -> Iterator[Part]:
    if not (chosen := study.chosen_rows):
        return
    text = f"Only some times were explained: {chosen}."
    if "n_rows" in digest.maps:
        typical = int(digest.maps["n_rows"].where(digest.explained).median())
        text += f" That is {typical:,} of {counted(digest.cube.sizes[digest.time], 'time step')}"
        text += "." if atlas.single else " in the median cell."
    if "chosen_skill" in digest.maps:
        text += " Skill is judged on the whole record."
        if (nse := digest.maps["chosen_skill"].sel(metric="nse")).notnull().any():
            median = number(round(atlas.quartiles(nse)[1], 2))
            text += f" On those times alone, the {'median ' * (not atlas.single)}NSE is {median}."
    yield Finding("Rows", text)


def lost_season(skill: xr.DataArray, provenance: Mapping[str, Any]) -> str:
    """Why a model of anomalies does badly on a target that kept its seasons; empty if that is not so."""
    removed = provenance.get("preparation", {}).get("anomalies")
    target = provenance.get("target") or {}
    if not removed or "anomalies" in target.get("baseline", ""):
        return ""
    nse, beyond = (skill.sel(metric=name, drop=True) for name in ("nse", "climatology_skill"))
    seasonal = 1 - (1 - nse) / (1 - beyond).where(beyond < 1)
    if not seasonal.notnull().any() or seasonal.median() < _SEASONAL or beyond.median() >= 0:
        return ""
    return (
        f"The seasonal cycle was removed from {listing(removed)}, but not from "
        f"{target.get('name') or 'the target'}, where it makes up {percent(float(seasonal.median()))} of the "
        "variance. Anomalies cannot predict it, which lowers the skill. Take anomalies of the target too."
    )


def preparation(digest: Digest, atlas: Atlas, study: Study) -> Iterator[Part]:
    skill = digest.maps.get("skill", digest.regional.get("skill"))
    if skill is not None and (text := lost_season(skill, study.provenance)):
        yield Finding("Anomalies", text, caution=True)


def static(digest: Digest, atlas: Atlas, study: Study) -> Iterator[Part]:
    names = []
    if (p := digest.maps.get("permutation_importance_p")) is not None and p.notnull().any():
        names = list(p[p.dims[-1]].values[p.isnull().all(digest.cells)])
    elif "varies" in digest.maps and digest.maps["share"].attrs.get("background") in ("cell", "season"):
        varies = digest.maps["varies"].any(digest.cells)
        names = list(varies["feature"].values[~varies]) if varies.any() and not study.chosen_rows else []
    if names:
        yield Finding(
            "Static predictors",
            f"{listing(names)} never {'changes' if len(names) == 1 else 'change'} within a cell, so "
            "a cell's own record can neither show nor rule out an effect. To ask what differs between "
            'places, fit one model to many cells and use explain(per="grid") or SHAP(background="global").',
        )
