"""One pass over a cube, which keeps only what a report shows: maps, sections and samples."""

from collections.abc import Hashable
from functools import cached_property

import numpy as np
import xarray as xr

from ..analysis.composites import composite, unexplained
from ..analysis.drivers import by_driver, driver_share, explained_variance, explained_variance_error
from ..analysis.measures import agreement
from ..grid.designs import REPLICATE
from ..grid.provenance import read_provenance
from ..grid.status import Status, require_explained
from ..labels import axes
from ..labels.cf import labelled_as_meant
from ..labels.places import map_dims
from ..labels.roles import POOLED, is_per_row, role_of, with_usual_names
from ..labels.time import doubt_about, steps_per_year
from ..plot import attributions, effects, rankings
from ..plot.diagnostics import cells_to_sample
from ..plot.hovmollers import MAX_STEPS
from ..plot.sampling import Sample, area_weights, is_grouped, row_dims
from ..plot.sections import Section, find_axis
from ..plot.tiles import Tile, part, tiles

#: From this many years on, a Hovmöller plot of the seasons would be a bar code, so it shows annual means.
_LONG_RECORD = 25
_LOCAL = ("integrated_gradients", "shap", "breakdown", "lime_effect")
_FEWEST_ROWS, _LEAST_SHARE = 20, 0.1


class Digest:
    """What a report needs of a cube. Its size is that of a few maps, however long the record."""

    def __init__(self, cube: xr.Dataset, area: xr.DataArray | None, min_skill: float) -> None:
        cube = labelled_as_meant(cube)
        areas = area_weights(cube, area) if cube["status"].ndim else None
        cube = with_usual_names(cube)
        pooled = [name for name, values in cube.items() if values.attrs.get("per") in POOLED]
        self.regional = cube[pooled].compute()
        cube = cube.drop_vars(pooled).drop_dims("region" if pooled else (), errors="ignore")
        cube = _with_time_axis(
            cube.drop_vars([n for n, v in cube.items() if is_per_row(v) and role_of(v) == "curve"])
        )
        if "record_skill" in cube:  # a good model has little skill among the floods alone
            cube = cube.rename({"skill": "chosen_skill"} if "skill" in cube else {}).rename(
                record_skill="skill"
            )
        if not cube["status"].ndim:
            cube = cube.expand_dims("cell")
        self.cube, self.min_skill, self.by_area = cube, min_skill, areas is not None
        self.cells = list(cube["status"].dims)
        self.time = axes.find_time(cube)
        self.dated = self.time is not None and axes.holds_dates(cube[self.time])
        #: Why months may be misplaced, which rules out the chapter on seasons.
        self.doubt = doubt_about(cube[self.time]) if self.dated else None
        self.attribution = next((name for name in ("shap", "breakdown") if name in cube), None)
        self.map_dims = map_dims(cube["status"]) or ()
        ones = xr.DataArray(np.ones(cube["status"].shape), dims=self.cells)
        self.weights = ones if areas is None else ones * areas.variable.fillna(0)
        self.maps = cube["status"].coords.to_dataset().compute()

        # Which cells have skill is known only as they are read. The rest matter only if none has.
        skilful, unskilful = Pool(self), Pool(self)
        size = cells_to_sample(cube.sizes.get(self.time, 1))
        self.residuals = self.sample("residual", size) if "observed" in cube else None
        for tile in tiles(cube, self.cells):
            piece = cube.isel(tile).compute()
            drivers = by_driver(piece[self.attribution]) if self.attribution else None
            for name, values in self._cell_summaries(piece, drivers).items():
                self._keep(name, values, tile)
            if self.residuals:
                self.residuals.add(piece[["residual", "observed"]], tile)
            explained = piece["status"] == Status.EXPLAINED
            if drivers is not None:  # a cell that is too short for statistics still has its attributions
                explained |= drivers.notnull().any([self.time, "driver"]).variable
            self._keep("explained", explained, tile)
            skilful.add(piece, drivers, explained & ~self._low_skill(piece), tile)
            if not skilful.count:
                unskilful.add(piece, drivers, explained, tile)
        self.explained = self.maps["explained"]
        require_explained(self.maps["status"].where(~self.explained, Status.EXPLAINED))
        self.any_skill = skilful.count > 0
        self.pool = skilful if self.any_skill else unskilful
        self.greyed = self._low_skill(self.maps) & self.any_skill
        self.trusted = self.explained & ~self.greyed

    def sample(self, name: str, size: int, rows: bool = False) -> Sample | None:
        if name not in self.cube:
            return None
        dims = [*self.cells, *[self.time] * rows]
        return Sample(self.cube, name, dims, size, self.weights if self.by_area and not rows else None)

    def _low_skill(self, data: xr.Dataset) -> xr.DataArray:
        if "skill" not in data:
            return xr.zeros_like(data["status"], bool)
        return data["skill"].sel(metric="nse", drop=True) <= self.min_skill

    def _cell_summaries(self, piece: xr.Dataset, drivers: xr.DataArray | None) -> dict[str, xr.DataArray]:
        found = {
            str(name): values
            for name, values in piece.items()
            if self.time not in values.dims
            and role_of(values) != "curve"
            and values.ndim <= len(self.cells) + 1
            and set(self.cells) <= set(values.dims)
        }
        if drivers is not None:
            found["share"] = driver_share(drivers)
            found["strength"] = abs(drivers).mean([self.time]).assign_attrs(drivers.attrs)
            if "observed" in piece:
                found |= self._explained_variance(drivers, piece)
            if "feature_value" in piece:
                features = piece["feature_value"]
                found["varies"] = features.max([self.time]) > features.min([self.time])
            # Against a seasonal background, every season's mean is zero.
            if self.dated and drivers.attrs.get("background") != "season" and self._sees_seasons:
                found["seasons"] = composite(drivers, "season")
        elif "permutation_importance" in piece:
            # Importance does not add up over lags, so each feature stands for itself.
            alone = piece["permutation_importance"].reset_coords(drop=True)
            found["share"] = driver_share(alone)
        if (series := next((piece[n] for n in ("prediction", "observed") if n in piece), None)) is not None:
            found["n_rows"] = series.count([self.time])
        if "shap_se" in piece:
            found["shap_se"] = piece["shap_se"].mean(set(piece["shap_se"].dims) - set(self.cells))
        if "lime_r2" in piece:
            found["lime_r2"] = piece["lime_r2"].mean([self.time]).assign_attrs(piece["lime_r2"].attrs)
        if "importance" in piece and min(piece.sizes["measure"], piece.sizes["feature"]) > 1:
            found["agreement"] = agreement(piece["importance"])
        return found

    def _explained_variance(self, drivers: xr.DataArray, piece: xr.Dataset) -> dict[str, xr.DataArray]:
        """Each driver's part of the target's variance, and the same where it is two standard errors."""
        observed = piece["observed"]
        explains = explained_variance(drivers, observed, self.time)
        missed = unexplained(piece) if "prediction" in piece else observed
        error = explained_variance_error(drivers, observed, missed, self.time)
        return {"explains": explains, "clearly_explains": explains.where(~(explains <= 2 * error), 0)}

    @property
    def few_rows(self) -> bool:
        """Whether too little was explained, as of floods alone, to see the target's variance."""
        counts = self.maps["n_rows"].where(self.explained).median()
        is_chosen = "where" in read_provenance(self.cube)
        return bool(counts < max(_FEWEST_ROWS, is_chosen * _LEAST_SHARE * self.cube.sizes[self.time]))

    @cached_property
    def _sees_seasons(self) -> bool:
        return not self.doubt and len(np.unique(self.cube[self.time].dt.month)) > 3

    def _keep(self, name: str, values: xr.DataArray, tile: Tile) -> None:
        # Shares and permutation importance may each have drivers of their own, so the latter's are renamed.
        own = {"driver": "group"} if name in self.cube and "driver" in values.dims else {}
        values = values.reset_coords(drop=True).rename(own).transpose(*self.cells, ...)
        if name not in self.maps:
            rest = values.dims[len(self.cells) :]
            shape = self.weights.shape + values.shape[len(self.cells) :]
            self.maps.coords.update({dim: values[dim].variable for dim in rest})
            self.maps[name] = (values.dims, np.zeros(shape, values.dtype), values.attrs)
        self.maps[name].values[tuple(tile[dim] for dim in self.cells)] = values.values

    @property
    def n_explained(self) -> int:
        """Cells, however many replicates each has."""
        return int(self.explained.any([dim for dim in self.cells if dim == REPLICATE]).sum())

    @property
    def unmapped_dims(self) -> list[Hashable]:
        """Cell dimensions, such as members, that a map has to average over."""
        return [dim for dim in self.cells if dim not in self.map_dims]


class Pool:
    """Everything that is gathered across cells, for one class of cells."""

    def __init__(self, digest: Digest) -> None:
        self.digest, self.count = digest, 0
        wanted = {
            "shap": (attributions.MAX_ROWS, [] if is_grouped(digest.cube, "shap") else ["feature_value"]),
            "ale": (effects.MAX_CELLS // 2, ["ale_x"]),
            "pdp": (effects.MAX_CELLS // 2, ["pdp_x", "max_correlation"]),
            "ale_pair": (effects.MAX_CELLS // 2, ["ale_x", "ale_pair_count"]),
            "pdp_pair": (effects.MAX_CELLS // 2, ["pdp_x"]),
            "permutation_importance": (rankings.MAX_CELLS, ["permutation_importance_se"]),
            "importance": (rankings.MAX_CELLS, []),
        }
        wanted = {name: entry for name, entry in wanted.items() if set(entry[1]) <= set(digest.cube)}
        self._samples = {
            name: (sample, [name, *others])
            for name, (size, others) in wanted.items()
            if (sample := digest.sample(name, size, rows=name == "shap"))
        }
        self.sections: dict[str, Section] = {}
        self.interactions: xr.DataArray | float = 0.0
        self.peak: xr.Dataset | None = None
        self._highest = -np.inf

    def add(self, piece: xr.Dataset, drivers: xr.DataArray | None, chosen: xr.DataArray, tile: Tile) -> None:
        if not chosen.any():
            return
        self.count += int(chosen.sum())
        chosen = chosen.reset_coords(drop=True)
        for name, (sample, names) in self._samples.items():
            sample.add(piece[names].assign({name: _only(piece[name], chosen)}), tile)
        if drivers is not None:
            self.sections = self.sections or self._new_sections(drivers.sizes["driver"])
            for section in self.sections.values():
                section.add(_only(drivers, chosen), tile)
        if "shap_interaction" in piece:
            sizes = abs(piece["shap_interaction"]).mean([self.digest.time]).reset_coords(drop=True)
            self.interactions += (sizes * (part(self.digest.weights, tile) * chosen)).sum(self.digest.cells)
        self._find_peak(piece, chosen)

    def _new_sections(self, drivers: int) -> dict[str, Section]:
        digest = self.digest
        time, kept = digest.cube[digest.time], {"driver": drivers}
        sections = {"region": Section(time, xr.zeros_like(digest.weights), digest.weights, kept, None)}
        try:
            along = find_axis(digest.maps["status"])
        except ValueError:  # the regional means are drawn instead
            along = None
        if along is not None and along.size > 1 and time.size > 1:
            year = round(steps_per_year(time) or 0) if digest.dated else 0
            annual = year > 1 and int(np.ptp(time.dt.year.values)) >= _LONG_RECORD
            sections["bands"] = Section(time, along, digest.weights, kept, MAX_STEPS, by_year=annual)
        return sections

    def _find_peak(self, piece: xr.Dataset, chosen: xr.DataArray) -> None:
        """Keep the explained row with the largest observed value, or else prediction."""
        local = next((name for name in _LOCAL if name in piece), None)
        height = next((piece[name] for name in ("observed", "prediction") if name in piece), None)
        if local is None or height is None:
            return
        height = _only(
            height, chosen & piece[local].count(set(piece[local].dims) - set(height.dims)).astype(bool)
        )
        if height.notnull().any() and float(height.max()) > self._highest:
            self._highest = float(height.max())
            self.peak = piece.isel(height.argmax(...)).copy(deep=True)  # type: ignore[arg-type]

    def drawn(self, name: str) -> xr.Dataset | None:
        """The sample of a variable, if the cube has any of it."""
        sample = self._samples.get(name, [None])[0]
        return sample.result("rows" if name == "shap" else "cells") if sample and sample.seen else None


def _with_time_axis(cube: xr.Dataset) -> xr.Dataset:
    """Restore the axis of one selected time, and mark a time axis that only ``dim=`` had named."""
    series = [name for name, values in cube.items() if is_per_row(values)]
    if not series or axes.find_time(cube) is not None:
        return cube
    if unmarked := [dim for dim in row_dims(cube[series[0]]) if dim not in cube["status"].dims]:
        return cube.assign_coords({unmarked[0]: cube[unmarked[0]].assign_attrs(axis="T")})
    time = next((name for name, c in cube.coords.items() if not c.ndim and axes.is_time(c)), "time")
    return cube.drop_vars(series).assign(cube[series].expand_dims(time))


def _only(values: xr.DataArray, chosen: xr.DataArray) -> xr.DataArray:
    return values.copy(data=values.variable.where(chosen.variable).transpose(*values.dims).data)
