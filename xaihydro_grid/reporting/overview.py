"""The chapters that a reader needs first: where the model has skill, and what drives the target there."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from ..analysis.drivers import dominant_driver
from ..grid.status import Status, of_cells
from ..plot.attributions import draw_beeswarm
from ..plot.labels import in_units, number
from .atlas import Atlas
from .digest import Digest
from .leaders import Leaders
from .parts import Finding, Gallery, Part, Table, listing, percent, picture
from .study import Study

MAX_DRIVERS = 6
_METRICS = {
    "nse": "Nash–Sutcliffe efficiency (NSE)",
    "climatology_skill": "Skill against the monthly climatology",
    "kge": "Kling–Gupta efficiency (KGE)",
    "rmse": "RMSE",
    "mae": "MAE",
    "pbias": "Bias (%; positive where the model is too high)",
    "residual_autocorrelation": "Lag-1 autocorrelation of residuals",
}
_SKILL_SCALE = {"vmin": -1, "vmax": 1, "cmap": "RdBu", "grey": False}


def skill(digest: Digest, atlas: Atlas, study: Study) -> Iterator[Part]:
    if "skill" not in digest.maps:
        if study.model and "skill" not in digest.regional:
            text = "Skill was not measured, so nothing here shows that the model is right."
            yield Finding("Skill", f"{text} Add the method Residuals.", caution=True)
        return
    scores = digest.maps["skill"].drop_attrs(deep=False)
    nse, seasonal = (scores.sel(metric=name, drop=True) for name in ("nse", "climatology_skill"))
    yield _skill_finding(digest, atlas, study, nse)
    if seasonal.notnull().any():
        yield _seasonal_finding(atlas, nse, seasonal)
    yield _skill_table(atlas, study, scores)
    caption = "An NSE of 1 is perfect, and 0 is no better than the cell's mean."
    yield Gallery(caption, atlas.show(nse, "Skill of the model", label="NSE", **_SKILL_SCALE), leads=True)
    reach = np.clip(np.ceil(-1.5 * np.nan_to_num(atlas.quartiles(seasonal)[0])), 1, 5)
    scale = _SKILL_SCALE | {"vmin": -reach, "vmax": reach}
    yield Gallery(
        "Above zero, the model predicts better than the mean of each calendar month.",
        atlas.show(seasonal, _METRICS["climatology_skill"], label="Skill score", **scale),
    )


def _skill_table(atlas: Atlas, study: Study, scores: xr.DataArray) -> Table:
    rows = []
    for metric, name in _METRICS.items():
        quartiles = atlas.quartiles(scores.sel(metric=metric))
        shown = quartiles[1:2] if atlas.single else quartiles
        if metric in ("rmse", "mae"):
            rows.append([in_units(name, study.units), *map(number, shown)])
        elif np.isfinite(shown).all():
            rows.append([name, *(f"{value:z.2f}".replace("-", "−") for value in shown)])
    header = ["Value"] if atlas.single else ["Lower quartile", "Median", "Upper quartile"]
    return Table(f"Skill in predicting {study.target}.", ["Score", *header], rows)


def _seasonal_finding(atlas: Atlas, nse: xr.DataArray, seasonal: xr.DataArray) -> Finding:
    median = atlas.quartiles(seasonal)[1]
    text = f"Against the mean of each calendar month, the skill is {number(round(median, 2))}"
    if not atlas.single:
        share = atlas.share(seasonal > 0, seasonal.notnull())
        text += f" at the median, and positive in {share} of {atlas.whole}"
    if weak := median < 0.1 < atlas.quartiles(nse)[1]:
        text += ". The calendar alone predicts about as well or better, so drivers may only mark the seasons"
    return Finding("Beyond the seasons", f"{text}.", caution=weak)


def _skill_finding(digest: Digest, atlas: Atlas, study: Study, nse: xr.DataArray) -> Finding:
    median, bar = number(round(atlas.quartiles(nse)[1], 2)), f"NSE above {number(digest.min_skill)}"
    if not digest.any_skill:
        text = (
            f"The model has no skill ({bar}) anywhere; the median NSE is {median}. What follows "
            f"describes the model, not {study.target}."
        )
    elif atlas.single:
        text = f"The NSE is {median}."
    else:
        share = atlas.share(digest.trusted, digest.explained)
        text = f"The model has skill ({bar}) in {share} of {atlas.whole}, and the median NSE is {median}."
        text += " The rest is left out of what follows." if digest.greyed.any() else ""
    poor = float(atlas.mean(digest.trusted, digest.explained)) < 0.5 or not digest.any_skill
    return Finding("Skill", f"{text} {study.validation}", caution=poor or study.in_sample)


def coverage(digest: Digest, atlas: Atlas, study: Study) -> Iterator[Part]:
    status = digest.maps["status"].where(~digest.explained, Status.EXPLAINED)
    status = of_cells(status)
    meanings = dict(zip(status.attrs["flag_values"], status.attrs["flag_meanings"].split(), strict=True))
    counts = {name.replace("_", " "): int((status == flag).sum()) for flag, name in meanings.items()}
    if left_out := {
        name: count for name, count in counts.items() if count and name not in ("explained", "no data")
    }:
        reasons = listing(f"{name} ({count:,})" for name, count in left_out.items())
        yield Finding(
            "Coverage",
            f"{counts['explained']:,} of {status.size:,} cells were explained. Apart from those with "
            f"no data, cells were left out as: {reasons}.",
        )
        if atlas.has_maps:
            best = status.min([dim for dim in digest.unmapped_dims if dim in status.dims], keep_attrs=True)
            best = best.where(best != Status.NO_DATA)
            present = {flag: name for flag, name in meanings.items() if (best == flag).any()}
            best.attrs = {"flag_values": list(present), "flag_meanings": " ".join(present.values())}
            yield Gallery(
                "Blank cells have no data.", atlas.map(best, "Cells that were explained", grey=False)
            )


def leading_drivers(digest: Digest, atlas: Atlas) -> list[str]:
    """The drivers by falling mean share, as many as get figures of their own."""
    shares = atlas.mean(digest.maps["share"]).to_series().sort_values(ascending=False, kind="stable")
    return list(shares.index[shares > 0][:MAX_DRIVERS])


def drivers(digest: Digest, atlas: Atlas, study: Study) -> Iterator[Part]:
    if "share" not in digest.maps:
        return
    share = digest.maps["share"]
    if not (names := leading_drivers(digest, atlas)):
        yield Finding("Drivers", "No predictor has any effect on the model's predictions.", caution=True)
        return
    leaders = Leaders(digest, atlas, study)
    measure, mean_share = leaders.measure, atlas.mean(share).to_series()
    yield from leaders.findings()

    columns = {"Mean share": mean_share.map(percent)}
    if not atlas.single and leaders.named.any():
        columns["Leads in"] = leaders.areas(leaders.by_size.where(leaders.named)).map(percent)
    if not leaders.unchecked and digest.maps["strength"].attrs.get("link", "identity") == "identity":
        explained = atlas.mean(digest.maps["explains"]).to_series()
        columns["Variance explained"] = explained.map(lambda part: f"{part:z.0%}".replace("-", "−"))
    if digest.attribution:
        strength = digest.maps["strength"]
        columns[in_units(f"M{measure[1:]}", strength.attrs.get("units"))] = (
            atlas.mean(strength).to_series().map(number)
        )
    order = mean_share.sort_values(ascending=False, kind="stable").index
    is_summed = digest.attribution and "feature" in digest.cube[digest.attribution].dims
    summed = " A driver's features are summed before sizes are taken." if is_summed else ""
    yield Table(
        f"Drivers by {measure}{'' if atlas.single else f', over {atlas.scope}'}.{summed}",
        ["Driver", *columns],
        [[name, *(column[name] for column in columns.values())] for name in order],
    )
    if atlas.has_maps:
        yield from leaders.maps()
    top = float(np.nanmax(share.where(digest.trusted)))
    scale = {"vmin": 0, "vmax": np.ceil(10 * top) * 10, "label": "Share (%)"}
    percentages = (100 * share).assign_attrs(share.attrs)
    yield Gallery(
        f"Each driver's share of the cell's {measure}.",
        [p for name in names for p in atlas.show(percentages.sel(driver=name), f"Share of {name}", **scale)],
    )
    margin = dominant_driver(share).reset_coords("margin")["margin"].assign_attrs(share.attrs)
    if len(names) > 1:
        yield Gallery(
            "The margin is 0 for a tie, and 1 where a single driver does everything.",
            atlas.show(
                margin, "Margin of the dominant driver", vmin=0, vmax=1, label="1 − runner-up / leader"
            ),
        )
    if (rows := digest.pool.drawn("shap")) is not None:
        caption = "Each dot is one cell at one time: to the right, the predictor raised the prediction."
        yield Gallery(caption, [picture(draw_beeswarm(rows), "SHAP summary")], columns=1)
