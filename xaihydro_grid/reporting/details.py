"""The chapters on how the model responds, and on how far to believe it."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from .. import plot
from ..analysis.measures import ranks
from ..analysis.significance import significant
from ..plot import labels
from ..plot.diagnostics import draw_residuals
from ..plot.effects import CORRELATED, draw_curves
from ..plot.labels import number
from ..plot.local import ADEQUATE_R2
from ..plot.pairs import draw_pair
from ..plot.panels import new_axes
from ..plot.rankings import draw_bars, draw_measures
from .atlas import Atlas
from .digest import Digest
from .overview import MAX_DRIVERS
from .parts import Finding, Gallery, Part, Table, counted, listing, picture
from .study import FALSE_DISCOVERIES, Study

_MAX_CURVES, _MAX_PAIRS = 12, 8
PAIRS = {
    "ale": "Second-order ALE: what two features do together, beyond what each does alone.",
    "pdp": "Two features set at once.",
}


def effects(digest: Digest, atlas: Atlas, study: Study) -> Iterator[Part]:
    captions = {
        "ale": f"Accumulated local effects: how predicted {study.target} moves as one feature changes.",
        "pdp": f"Partial dependence: mean predicted {study.target} with one feature set to each value.",
    }
    for name, caption in captions.items():
        if (cells := digest.pool.drawn(name)) is None:
            continue
        spread = (cells[name].max(cells[name].dims[-1:]) - cells[name].min(cells[name].dims[-1:])).mean(
            "sample"
        )
        spread = spread.where(_varies(cells[f"{name}_x"])).to_series().dropna()
        spread = spread.sort_values(ascending=False, kind="stable")
        pictures = []
        for feature in spread.index[:_MAX_CURVES]:
            line = draw_curves(cells.sel(feature=feature), name, new_axes(None, (4.8, 3.2)), brief=True)
            pictures.append(picture(line, f"{name.upper()} of {feature}"))
        if not atlas.single:
            caption += (
                f" Bands: the median and middle half of {cells.attrs['note']}, for each direction where "
                "cells respond in opposite ways. Thin lines: single cells, shifted to a common level."
            )
        caption += (
            f" The {len(pictures)} strongest of {len(spread)} features."
            if len(spread) > len(pictures)
            else " The strongest first."
        )
        yield Gallery(caption, pictures, columns=2 if len(pictures) in (2, 4) else 3)
    for name, caption in PAIRS.items():
        if (cells := digest.pool.drawn(f"{name}_pair")) is not None and pair_varies(cells, name):
            yield Gallery(caption, [picture(draw_pair(cells, name), f"{name.upper()} of a pair")])


def pair_varies(cells: xr.Dataset, name: str) -> bool:
    pair = [cells[f"{name}_pair"].attrs[f"feature_{k}"] for k in (1, 2)]
    return bool(_varies(cells[f"{name}_x"].sel(feature=pair)).all() and cells[f"{name}_pair"].notnull().any())


def _varies(probes: xr.DataArray) -> xr.DataArray:
    """Whether each feature has a curve at all. A static one has a single value in each cell."""
    return (probes.count(probes.dims[-1:]) > 1).any("sample")


def dependencies(digest: Digest, atlas: Atlas, study: Study) -> Iterator[Part]:
    """Features that vary together, and features that act together."""
    if "max_correlation" in digest.maps:
        typical = atlas.mean(digest.maps["max_correlation"]).to_series().sort_values(ascending=False)
        if len(tied := typical.index[typical > CORRELATED]):
            names = listing([*tied[:5], *[f"{len(tied) - 5} more"] * (len(tied) > 5)])
            text = (
                f"For {names}, |r| with another feature averages above {CORRELATED} (up to "
                f"{typical.iloc[0]:.2f})."
            )
            yield Finding(
                "Correlated predictors", f"{text} The model may credit one with the work of another."
            )
    if not isinstance(digest.pool.interactions, float) and digest.cube.sizes["feature"] > 1:
        sizes = digest.pool.interactions.values / float((digest.weights * digest.trusted.variable).sum())
        features = digest.cube["feature"].values
        pairs = sorted(zip(*np.triu_indices(len(features), 1), strict=True), key=lambda pair: -sizes[pair])
        units = labels.pretty_units(digest.cube["shap_interaction"].attrs.get("units"))
        yield Table(
            f"The strongest SHAP interactions, as mean sizes{f' in {units}' * bool(units)}.",
            ["Pair", "Interaction", "First alone", "Second alone"],
            [
                [f"{features[i]} × {features[j]}", *map(number, (2 * sizes[i, j], sizes[i, i], sizes[j, j]))]
                for i, j in pairs[:_MAX_PAIRS]
            ],
        )


def permutation(digest: Digest, atlas: Atlas, study: Study) -> Iterator[Part]:
    name = "permutation_importance"
    if (cells := digest.pool.drawn(name)) is None:
        return
    values, p = digest.maps[name], digest.maps[f"{name}_p"]
    dim, tested = values.dims[-1], p.notnull()
    found = significant(p, alpha=FALSE_DISCOVERIES, over=digest.map_dims or digest.cells) == 1
    if tested.any():  # the others are static, and have a finding of their own
        kept = tested.any(digest.cells).values
        values, cells = values.isel({dim: kept}), cells.isel({cells[name].dims[1]: kept})
    order = list(atlas.mean(values).to_series().sort_values(ascending=False, kind="stable").index)
    given = " given the other predictors" * values.attrs["long_name"].startswith("conditional")
    yield Finding("Significance", _significance(atlas, study, found, tested, order, given))
    bars = draw_bars(cells, name, new_axes(None, (5.4, 1.9 + 0.3 * min(len(order), 20))))
    pictures = [picture(bars[0], "Permutation importance")]
    caption = f"How much the error grows when a predictor is shuffled in time{given}."
    if atlas.has_maps:
        top = float(values.where(digest.trusted).quantile(0.99))
        scale = {"vmin": 0, "vmax": top if top > 0 else None}
        for label in order[: MAX_DRIVERS - 1]:
            dots = atlas.mostly(found.sel({dim: label}, drop=True)).rename("significant")
            pictures += atlas.show(
                values.sel({dim: label}, drop=True), f"Importance of {label}", stipple=dots, **scale
            )
        caption += (
            f" Dots mark cells that stay significant at a false discovery rate of {FALSE_DISCOVERIES:.0%}."
        ) * bool(tested.any())
    yield Gallery(caption, pictures)


def _significance(
    atlas: Atlas, study: Study, found: xr.DataArray, tested: xr.DataArray, order: list[str], given: str
) -> str:
    dim, tested = found.dims[-1], tested.any(tested.dims[-1:])
    if not (tested & atlas.digest.trusted).any():
        if study.may_be_in_sample:
            return "Nothing was tested, as the model may have been trained on these rows."
        return "Nothing was tested: too few of the rows fall at the same time of different years."
    if atlas.single:
        passed = [label for label in order if found.sel({dim: label}).any()]
        text = f"{listing(passed) if passed else 'no predictor'}."
    else:
        shares = [f"{label} in {atlas.share(found.sel({dim: label}))}" for label in order[:4]]
        shares[0] += f" of {atlas.scope}"
        text = f"{listing(shares)}, at a false discovery rate of {FALSE_DISCOVERIES:.0%}."
        if (atlas.digest.trusted & ~tested).any():
            text += f" In {atlas.share(~tested)} of it, the record is too short for a test."
    question = f"The test is for a link beyond season and trend{given}."
    return f"Shuffling raises the error significantly for {text} {question}"


def example(digest: Digest, atlas: Atlas, study: Study) -> Iterator[Part]:
    if (row := digest.pool.peak) is not None:
        methods = [
            name for name in ("shap", "breakdown") if f"{name}_base" in row and row[name].notnull().any()
        ]
        pictures = [picture(plot.waterfall(row, method=name)[0], f"Waterfall of {name}") for name in methods]
        if "lime_effect" in row and row["lime_effect"].notnull().any():
            pictures.append(picture(plot.lime(row)[0], "LIME coefficients"))
        if "integrated_gradients" in row:
            plot.lags(row, ax=(ax := new_axes(None)))
            pictures.append(picture(ax, "Integrated gradients by lag"))
        kind = "observed" if "observed" in row else "predicted"
        caption = (
            f"The highest {kind} {study.target} in {atlas.scope}. Attributions explain the "
            "prediction, not what the model misses."
        )
        yield Gallery(caption, pictures, columns=1 if len(pictures) == 1 else 2)
    if "lime_r2" in digest.maps:
        caption = (
            f"The mean R² of LIME's local surrogates. Below {ADEQUATE_R2} they describe the model poorly."
        )
        yield Gallery(caption, atlas.show(digest.maps["lime_r2"], "Fit of LIME", vmin=0, vmax=1, label="R²"))


def residuals(digest: Digest, atlas: Atlas, study: Study) -> Iterator[Part]:
    if digest.residuals and digest.residuals.seen:
        panels = draw_residuals(digest.residuals.result("cells"))
        caption = (
            "Cells with and without skill. A slope, a drift or lasting autocorrelation points to a "
            "missing driver."
        )
        yield Gallery(caption, [picture(panels[0], "Four views of the residuals")], columns=1)


def measures(digest: Digest, atlas: Atlas, study: Study) -> Iterator[Part]:
    if (cells := digest.pool.drawn("importance")) is None:
        return
    rank = (
        ranks(cells["importance"])
        .weighted(cells["weight"])
        .mean(["sample", "measure"])
        .to_series()
        .sort_values()
    )
    count = cells.sizes["measure"]
    text = f"Over {counted(count, 'importance measure')}, {rank.index[0]} ranks first on average"
    text += f", then {listing(rank.index[1:3])}." if len(rank) > 1 else "."
    pictures = [picture(draw_measures(cells), "Importance measures by feature")]
    caption = "Darker is more important."
    if "agreement" in digest.maps and (agreed := digest.maps["agreement"]).notnull().any():
        text += f" Their agreement (Kendall's W) is {float(atlas.mean(agreed)):.2f}, of at most 1."
        pictures += atlas.show(agreed, "Agreement of the measures", vmax=1, label="Kendall's W")
        caption += " Agreement is 1 where all measures rank the features alike."
    yield Finding("Measures", text)
    yield Gallery(caption, pictures)
