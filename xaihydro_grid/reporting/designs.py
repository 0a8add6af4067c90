"""The chapters that only some designs have: statistics over regions, and how sure the map is."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from .. import plot
from ..analysis.consensus import consensus
from ..grid.designs import REPLICATE
from ..grid.outputs import ROWS_AVAILABLE, ROWS_USED
from ..plot.labels import in_units, number
from ..plot.panels import new_axes
from .atlas import Atlas
from .details import PAIRS, pair_varies
from .digest import Digest
from .leaders import Leaders
from .parts import Finding, Gallery, Part, Table, picture
from .study import Study

#: A leader that fewer of the replicates name is unstable.
STABLE = 0.8
_MAX_REGIONS, _MAX_FEATURES = 12, 12
_PAIR_FIGURES = {"ale": plot.ale_pair, "pdp": plot.pdp_pair}


def stability(digest: Digest, atlas: Atlas, study: Study) -> Iterator[Part]:
    if "share" not in digest.maps or digest.maps.sizes.get(REPLICATE, 0) < 2:
        return
    leading = consensus(digest.maps["share"].where(digest.trusted), REPLICATE)
    is_stable, named = leading["agreement"] >= STABLE, leading.notnull()
    if not named.any():
        return
    count = digest.maps.sizes[REPLICATE]
    text = f"At least {STABLE:.0%} of {count} bootstrap replicates name the same dominant driver"
    share = atlas.share(is_stable, digest.trusted & named)
    yield Finding(
        "Stability", f"{text} in {share} of {atlas.scope}.", caution=bool(is_stable.sum() < named.sum() / 2)
    )
    if atlas.has_maps:
        others = [dim for dim in digest.unmapped_dims if dim != REPLICATE]
        if others:
            leading = consensus(digest.maps["share"].where(digest.trusted).mean(others), REPLICATE)
        leading = Leaders(digest, atlas, study).where_named(leading)
        yield Gallery(
            f"The commonest dominant driver, with dots where under {STABLE:.0%} of the replicates name it.",
            atlas.map(leading, "Consensus of the replicates", min_agreement=STABLE),
        )


def regions(digest: Digest, atlas: Atlas, study: Study) -> Iterator[Part]:
    if ROWS_USED not in (data := digest.regional):
        return
    data = data.isel({REPLICATE: 0}, drop=True) if REPLICATE in data.dims else data
    data = data if "region" in data.dims else data.expand_dims(region=["All cells"])
    used, available = int(data[ROWS_USED].sum()), int(data[ROWS_AVAILABLE].sum())
    rows = f"all {used:,} rows" if used == available else f"a sample of {used:,} of the {available:,} rows"
    scope = "the grid" if study.provenance.get("per") == "grid" else f"each of {data.sizes['region']} regions"
    text = f"Statistics were taken over {scope}, from {rows}."
    text += " Their standard errors allow for dependence in time and space."
    text += " They are those of the first replicate." * (REPLICATE in digest.regional.dims)
    yield Finding("Regions", text)
    data = data.isel(region=np.sort(np.argsort(-data[ROWS_AVAILABLE].values, kind="stable")[:_MAX_REGIONS]))
    names = [str(name) for name in data["region"].values]
    if "skill" in data:
        scores = data.sel(metric=["nse"] if study.target_baseline.kind else ["nse", "kge"])
        if len(names) == 1 and "skill" not in digest.maps:
            scored = "the explained rows" if study.chosen_rows else "all rows"
            nse = _with_errors(scores, "skill")[0][0]
            yield Finding("Skill", f"Over {scored}, the NSE is {nse}. {study.validation}")
        yield Table(
            f"Skill{' on the explained rows' * bool(study.chosen_rows)}, ± one standard error.",
            ["Region", *map(str.upper, scores["metric"].values)],
            [[name, *row] for name, row in zip(names, _with_errors(scores, "skill"), strict=True)],
        )
    if (name := "permutation_importance") in data:
        dim = data[name].dims[-1]
        top = data.isel({dim: np.argsort(-data[name].mean("region").values, kind="stable")[:_MAX_FEATURES]})
        caption = (
            f"{in_units('Permutation importance', data[name].attrs.get('units'))}, ± one standard error."
        )
        columns = zip(top[dim].values, *_with_errors(top, name), strict=True)
        yield Table(caption, ["Predictor", *names], [list(map(str, row)) for row in columns])
    for name, draw in {"ale": plot.ale, "pdp": plot.pdp}.items():
        if name in data:
            # Opposite cells cancel in a region's own curve, but such a feature is not a weak one.
            split = data.get(f"{name}_by_direction", data[name])
            spread = np.fmax(_spread(data[name]), _spread(split))
            strongest = spread[spread > 0].sort_values(ascending=False, kind="stable").index[:_MAX_FEATURES]
            pictures = [
                picture(draw(data, feature, ax=new_axes(None, (4.8, 3.4))), f"{name.upper()} of {feature}")
                for feature in strongest
            ]
            yield Gallery(
                f"{name.upper()} over {scope}, ± one standard error. The strongest first.", pictures, 3
            )
        if f"{name}_pair" in data:
            pictures = [
                picture(_PAIR_FIGURES[name](data.isel(region=k)), f"{name.upper()} of a pair in {region}")
                for k, region in enumerate(names)
                if pair_varies(data.isel(region=[k]).rename(region="sample"), name)
            ]
            yield Gallery(PAIRS[name], pictures, min(len(names), 3))


def _spread(curves: xr.DataArray) -> Any:
    """Each feature's range of effect, as a Series."""
    points = [dim for dim in curves.dims if dim not in ("region", "feature")]
    return (curves.max(points) - curves.min(points)).mean("region").to_series()


def _with_errors(data: xr.Dataset, name: str) -> list[list[str]]:
    """As (region, label)."""
    pairs = zip(data[name].values, data[f"{name}_se"].values, strict=True)
    return [
        [f"{number(value)} ± {number(error)}" for value, error in zip(*pair, strict=True)] for pair in pairs
    ]
