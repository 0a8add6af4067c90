"""Join one variable from the files that hold its years."""

from collections.abc import Hashable
from itertools import pairwise

import numpy as np
import xarray as xr

from ..labels import axes
from ..labels.align import align_cells
from ..labels.calendars import calendar, from_seconds, seconds
from ..labels.cf import labelled_as_meant
from ..labels.pairing import mismatch
from ..labels.time import positions_in
from ..labels.units import require_same_units

#: Each variable by name, or each file's part of one, as a Dataset of its own so that it keeps its bounds.
Fields = dict[str, xr.Dataset]

_NARROW = "Narrow the pattern to the files of one run, or leave the variable out with drop_variables."


def with_bounds(array: xr.DataArray, source: xr.Dataset) -> xr.Dataset:
    """The array, with those bounds of its source whose axes it has kept as they were."""
    bounds = {
        name: source.variables[name]
        for coordinate in array.coords.values()
        if (name := coordinate.encoding.get("bounds")) in source.coords
        and all(index.equals(array.indexes.get(dim)) for dim, index in source[name].indexes.items())
        and all(array.sizes.get(dim) == source.sizes[dim] for dim in coordinate.dims if dim in source.dims)
        and set(coordinate.dims) < set(source[name].dims)
    }
    return array.to_dataset().assign_coords(bounds).assign_attrs(source.attrs)


def join(name: str, parts: Fields) -> xr.Dataset:
    """One variable from all the files that hold it."""
    (first_file, first), *others = parts.items()
    if not others:
        return first
    if (time := axes.find_time(first[name])) is not None:
        return _join_in_time(name, parts, time)
    stamps = [key for key, each in first.coords.items() if not each.ndim and axes.is_time(each)]
    for stamp in stamps:  # a file for each step
        if len({str(part.coords[stamp].values) for part in parts.values() if stamp in part}) == len(parts):
            return _join_in_time(name, {file: _one_step(part, stamp) for file, part in parts.items()}, stamp)
    for file, part in others:
        if not part[name].variable.equals(first[name].variable):
            raise ValueError(
                f"{name} has no time axis, and differs between {first_file} and {file}. {_NARROW}"
            )
    return first


def _one_step(part: xr.Dataset, stamp: Hashable) -> xr.Dataset:
    bounds = axes.bounds_of(part, part[stamp])
    step = part.reset_coords([bounds] if bounds else []).expand_dims(stamp)
    step[stamp].encoding = part[stamp].encoding
    return labelled_as_meant(step.set_coords([bounds] if bounds else []))


def _join_in_time(name: str, parts: Fields, time: Hashable) -> xr.Dataset:
    parts = {file: _with_time_called(time, part, name) for file, part in parts.items()}
    first_file, first = next(iter(parts.items()))
    for file, part in parts.items():
        if time not in part.xindexes:
            raise ValueError(f"{name} has no {time} coordinate in {file} to join it by. {_NARROW}")
        if (ours := calendar(first[time])) != (theirs := calendar(part[time])):
            raise ValueError(
                f"{name} has different calendars: {ours} in {first_file}, {theirs} in {file}. {_NARROW}"
            )
        require_same_units(f"{name} of {file}", axes.units(part[name]), axes.units(first[name]), first_file)
    parts = _with_one_kind_of_date(parts, time)
    ordered = sorted(parts, key=lambda file: parts[file].indexes[time].min())
    for earlier, later in pairwise(ordered):
        _require_sequel(name, {file: parts[file][time] for file in (earlier, later)})

    first_file, first = ordered[0], parts[ordered[0]]
    placed = [
        align_cells(parts[file][name], first[name], what=f"{name} in {file}", of=first_file, subset=False)
        for file in ordered
    ]
    # A label that only some files have, such as ERA5's expver, cannot be joined.
    partial = {
        key for each in placed for key in each.coords if any(key not in other.coords for other in placed)
    }
    placed = [each.drop_vars(partial, errors="ignore") for each in placed]
    joined = with_bounds(xr.concat(placed, time, coords="minimal", compat="override", join="exact"), first)
    lasting = {
        key: c.variable for key, c in first.coords.items() if key in partial and c.ndim and time not in c.dims
    }
    joined = joined.assign_coords(lasting)
    names = [axes.bounds_of(parts[file], parts[file][time]) for file in ordered]
    if all(names):
        edges = [
            parts[file][each].transpose(time, ...).values for file, each in zip(ordered, names, strict=True)
        ]
        joined = joined.assign_coords(
            {names[0]: (first[names[0]].transpose(time, ...).dims, np.concatenate(edges))}
        )
    return labelled_as_meant(joined)


def _with_time_called(time: Hashable, part: xr.Dataset, name: str) -> xr.Dataset:
    """ERA5's files call it time or valid_time, by when they were fetched."""
    own = axes.find_time(part[name])
    return part if own in (None, time) else part.drop_vars([time], errors="ignore").rename({own: time})


def _with_one_kind_of_date(parts: Fields, time: Hashable) -> Fields:
    """numpy's dates end in 2262, so a long run's later files have cftime's, and then all must."""
    kinds = {getattr(part[time].values[0], "calendar", part[time].dtype.kind) for part in parts.values()}
    if len(kinds) == 1 or not all(axes.holds_dates(part[time]) for part in parts.values()):
        return parts
    like = next(part[time].values for part in parts.values() if part[time].dtype == object)

    def converted(dates: xr.Variable) -> xr.Variable:
        return xr.Variable(dates.dims, from_seconds(seconds(dates.values), like), dates.attrs, dates.encoding)

    return {
        file: part.assign_coords(
            {key: converted(c.variable) for key, c in part.coords.items() if c.ndim and axes.holds_dates(c)}
        )
        for file, part in parts.items()
    }


def _require_sequel(name: str, times: dict[str, xr.DataArray]) -> None:
    """Refuse a file that repeats a period of the one before, or has another step."""
    (earlier, before), (later, after) = times.items()
    repeats = after.to_index().min() <= before.to_index().max()
    if not repeats and min(before.size, after.size) > 2:  # fewer may be any two of a step's times
        if problem := mismatch(before, after, lists=True):
            raise ValueError(f"{name} has {problem.partition('. ')[0]} in {earlier} and {later}. {_NARROW}")
        repeats = bool((positions_in(before, after) >= 0).any())
    if repeats:
        raise ValueError(
            f"{name} is given twice around {after.to_index().min()}: in {earlier} and in {later}. {_NARROW}"
        )
