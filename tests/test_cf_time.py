"""A value belongs to the period that its bounds give, or else to the one that its stamp falls in."""

import cftime
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.linear_model import LinearRegression

import xaihydro_grid as xg
from xaihydro_grid.labels.calendars import seconds
from xaihydro_grid.labels.masks import on_labels
from xaihydro_grid.labels.spans import between


def counted(time, name="obs"):
    """A series whose values number its periods."""
    return xr.DataArray(np.arange(len(time), dtype=float), {"time": time}, ["time"], name)


def bounded(edges, stamps, name="model"):
    data = counted(stamps, name).to_dataset()
    data["time_bnds"] = (("time", "nv"), np.column_stack([edges[:-1], edges[1:]]))
    data.time.attrs["bounds"] = "time_bnds"
    data.time.encoding = {"units": "hours since 1990-01-01", "dtype": "f8"}
    return data


def assert_paired(*arrays, size):
    X = xg.predictors(arrays)
    assert X.sizes["time"] == size
    np.testing.assert_array_equal(X[:, 0], X[:, 1])


@pytest.fixture
def opened(tmp_path):
    def write_and_open(*parts, reader=None):
        for k, part in enumerate(parts):
            part.to_netcdf(tmp_path / f"{k}.nc")
        return reader(tmp_path / "0.nc") if reader else xg.open_dataset(tmp_path / "*.nc")

    return write_and_open


@pytest.mark.parametrize("freq", ["h", "3h", "D", "7D", "MS", "QS-DEC", "YS", "YS-OCT"])
@pytest.mark.parametrize(("ours", "theirs"), [(1, 0), (1, 0.5), (0.5, 0), (0, 0.9)])
def test_bounds_tell_the_period(freq, ours, theirs, opened):
    edges = pd.date_range("2000-12-01", periods=13, freq=freq)
    start, length = edges[:-1], edges[1:] - edges[:-1]
    model = opened(bounded(edges, start + ours * length)).model
    assert_paired(model, counted(start + theirs * length), size=12)
    assert_paired(model[3:], counted(start + theirs * length)[:-2], size=7)


@pytest.mark.parametrize("calendar", ["standard", "proleptic_gregorian", "julian", "noleap", "360_day"])
def test_seconds_agree_with_cftime(calendar):
    expected = np.random.default_rng(0).integers(-6e10, 6e10, 500)
    dates = cftime.num2date(expected, "seconds since 1970-01-01", calendar)
    np.testing.assert_array_equal(seconds(dates), expected)


def test_eight_day_composites_start_again_each_year(opened):
    edges = pd.DatetimeIndex(
        [*pd.date_range("2001", "2002", freq="8D"), *pd.date_range("2002", periods=9, freq="8D")]
    )
    assert_paired(opened(bounded(edges, edges[1:])).model, counted(edges[:-1]), size=54)


@pytest.mark.parametrize(
    ("first", "last"), [("YS-OCT", "YE-SEP"), ("YS-JUL", "YE-JUN"), ("QS-DEC", "QE-FEB")]
)
def test_periods_without_bounds_are_told_by_their_first_or_last_day(first, last):
    starts = pd.date_range("2000", periods=9, freq=first)
    assert_paired(counted(starts, "a"), counted(pd.date_range(starts[0], periods=9, freq=last)), size=9)


def test_dekads_are_stamped_anywhere_within_them():
    starts = pd.DatetimeIndex([f"2001-{month}-{day}" for month in range(1, 7) for day in (1, 11, 21)])
    assert_paired(counted(starts[:-1], "a"), counted(starts[1:] - pd.Timedelta("1D")), size=17)


@pytest.mark.parametrize("units", ["Days Since 2000-01-01", "days after 2000-01-01"])
def test_other_spellings_of_since(units, opened):
    data = counted([0]).assign_coords(time=("time", [31], {"units": units}))
    assert opened(data).time[0] == np.datetime64("2000-02-01")


@pytest.mark.parametrize("reader", [None, xr.open_dataset])
def test_wrf_gives_its_dates_as_characters(reader, opened):
    hours = pd.date_range("2010", periods=5, freq="h")
    times = np.array(hours.strftime("%Y-%m-%d_%H:%M:%S"), "S19")
    data = xr.Dataset({"Times": ("Time", times), "T2": ("Time", np.arange(5.0))})
    X = xg.predictors(opened(data, reader=reader))
    np.testing.assert_array_equal(X.indexes["Time"], hours)
    assert list(X.feature.values) == ["T2"]


def test_years_that_begin_in_different_months_are_refused(opened):
    water, calendar = (pd.date_range("2000", periods=9, freq=freq) for freq in ("YS-OCT", "YS"))
    assert_paired(counted(calendar, "a"), counted(calendar + pd.DateOffset(months=6)), size=9)
    with pytest.raises(ValueError, match=r"begin in different months \(January and October\)"):
        xg.predictors([counted(water, "a"), counted(calendar)])
    with pytest.raises(ValueError, match="begin in different months"):
        opened(bounded(water, water[1:]), bounded(calendar, calendar[1:], "other"))


@pytest.mark.parametrize("reader", [None, xr.open_dataset])
def test_composites_lags_and_cubes_follow_the_bounds(reader, opened):
    edges = xr.date_range("2000", periods=25, freq="MS", calendar="noleap")
    data = opened(bounded(edges, edges[1:]), reader=reader)
    np.testing.assert_array_equal(xg.composite(data, "month").model, np.arange(12) + 6)
    X = xg.predictors(data, lags={"model": 1})
    assert X.sel(time="2000-03").values.tolist() == [[2, 1]]
    cube = xg.explain(lambda rows: rows[:, 0], X, data.model, methods=[xg.SHAP(), xg.Residuals()])
    assert (cube.residual[1:] == 0).all()
    assert xg.composite(cube, "month").prediction.sel(month=3) == 8


def test_bounds_hold_after_a_change_of_calendar(opened):
    edges = xr.date_range("2100", periods=25, freq="MS", calendar="noleap")
    data = opened(bounded(edges, edges[1:]), reader=xr.load_dataset).convert_calendar("standard")
    X = xg.predictors(data).isel(feature=0, drop=True)
    assert_paired(X, counted(pd.date_range("2100", periods=24, freq="MS")), size=24)


def test_bounds_that_were_left_behind(opened, tmp_path):
    edges = pd.date_range("2000", periods=37, freq="MS")
    model = opened(bounded(edges, edges[1:]), reader=xr.open_dataset).model
    remedy = "'model' came without its time bounds.*start or the end.*xg.open_dataset"
    for stamps in (edges[:-1], edges[1:], edges[:-1] + pd.Timedelta("14D")):
        with pytest.raises(ValueError, match=remedy):
            xg.predictors([model, counted(stamps)])
    with pytest.raises(ValueError, match=remedy):
        xg.composite(model, "month")

    # One file's variables are stamped alike, whichever way that is.
    X = xg.predictors(model)
    cube = xg.explain(xg.fit(LinearRegression(), X, model[2:]), X, model, methods=[xg.SHAP(), xg.Residuals()])
    assert abs(cube.residual).max() < 1e-9
    assert "Seasons are left out" in xg.report(cube, tmp_path / "report.html").read_text()


def test_bounds_that_were_left_behind_need_not_matter(opened):
    edges = pd.date_range("2000", periods=367)
    noon = opened(bounded(edges, edges[:-1] + pd.Timedelta("12h")), reader=xr.load_dataset).model
    assert_paired(noon, counted(edges[:-1]), size=366)
    monthly = noon.resample(time="MS").first()
    assert xg.predictors([monthly, counted(pd.date_range("2000", periods=12, freq="ME"))]).sizes["time"] == 12


@pytest.mark.parametrize(("freq", "calendar"), [("D", "standard"), ("MS", "noleap")])
def test_the_file_settles_stamps_that_are_starts(freq, calendar, opened):
    edges = xr.date_range("2000", periods=61, freq=freq, calendar=calendar)
    starts = opened(bounded(edges, edges[:-1]), reader=xr.load_dataset).model
    assert_paired(starts, counted(edges[:-1]), size=60)
    assert xg.composite(starts, "month")[0] == (15 if freq == "D" else 24)


@pytest.mark.parametrize("freq", ["D", "MS"])
def test_stamps_that_may_be_ends_are_never_grouped_by_the_calendar(freq, opened, tmp_path):
    edges = xr.date_range("2000", periods=61, freq=freq, calendar="noleap")
    ends = opened(bounded(edges, edges[1:]), reader=xr.load_dataset).model
    X = xg.predictors(ends)
    xg.save(xg.explain(lambda rows: rows[:, 0], X, methods=[xg.SHAP()]), tmp_path / "cube.zarr")
    for work in (
        lambda: xg.composite(ends, "month"),
        lambda: xg.composite(ends.convert_calendar("all_leap"), "month"),
        lambda: xg.events(ends, block="YS"),
        lambda: xg.anomalies(ends, baseline=slice("2000", "2001")),
        lambda: xg.fit(LinearRegression(), X, ends, window=3),
        lambda: xg.sensitivity(xg.open_cube(tmp_path / "cube.zarr"), "YS"),
    ):
        with pytest.raises(ValueError, match="came without its time bounds"):
            work()


def test_resampled_stamps_are_starts_on_any_calendar(opened):
    edges = xr.date_range("2000", periods=361, calendar="360_day")
    days = opened(bounded(edges, edges[:-1].shift(12, "h")), reader=xr.load_dataset).model
    assert xg.composite(days.resample(time="MS").mean(), "month")[1] == 44.5


def test_a_saved_model_knows_its_times_however_they_are_read(opened, tmp_path):
    edges = pd.date_range("2000", periods=41, freq="MS")
    moved = opened(bounded(edges, edges[1:])).model.compute()
    unmoved = xr.load_dataset(tmp_path / "0.nc").model
    for trained, explained in ((moved, unmoved), (unmoved, moved)):
        model = xg.fit(LinearRegression(), xg.predictors(trained), trained**2)
        xg.save_model(model, tmp_path / "model.zarr", overwrite=True)
        found = xg.open_model(tmp_path / "model.zarr").predict(xg.predictors(explained[:30]))
        np.testing.assert_allclose(found, model.predict(xg.predictors(trained))[:30])


def test_bounds_of_running_sums_leave_the_stamps_alone(opened):
    stamps = pd.date_range("2000", periods=9)
    data = bounded(pd.date_range("2000", periods=10), stamps)
    data.time_bnds[:, 0] = stamps[0] - pd.Timedelta("1D")
    assert opened(data).indexes["time"].equals(stamps)


def test_a_file_for_each_end_stamped_month(opened):
    edges = pd.date_range("2000", periods=5, freq="MS")
    data = bounded(edges, edges[1:])
    found = opened(*(data.isel(time=k) for k in range(4)))
    assert found.time.dt.month.values.tolist() == [1, 2, 3, 4]
    np.testing.assert_array_equal(found.time_bnds, data.time_bnds)


@pytest.mark.parametrize(("freq", "shift"), [("D", "12h"), ("3h", "90min"), ("MS", "15D")])
@pytest.mark.parametrize("shifted", [0, 1])
def test_stamps_may_change_between_one_variables_files(freq, shift, shifted, opened):
    whole = counted(pd.date_range("2001", periods=48, freq=freq), "t")
    parts = [whole[:24], whole[24:]]
    parts[shifted] = parts[shifted].assign_coords(time=parts[shifted].time + pd.Timedelta(shift))
    options = {"lags": {"t": 1}, "rolling": {"t": {5: "sum"}}, "anomalies": True}
    np.testing.assert_allclose(xg.predictors(opened(*parts), **options), xg.predictors(whole, **options))


@pytest.mark.parametrize(
    ("start", "freq", "message"),
    [("2001-01-05 12:00", "D", "given twice"), ("2001-02", "MS", "different time steps")],
)
def test_files_that_repeat_a_day_or_change_their_step_are_refused(start, freq, message, opened):
    with pytest.raises(ValueError, match=message):
        opened(counted(pd.date_range("2001", periods=5)), counted(pd.date_range(start, periods=5, freq=freq)))


def test_months_may_be_off_centre_but_not_come_twice():
    months = pd.date_range("2003", periods=60, freq="MS")
    stamps = months + pd.to_timedelta(np.random.default_rng(0).integers(4, 26, 60), "D")
    storage = counted(stamps, "storage").drop_isel(time=[7, 8, 30])
    assert_paired(counted(months), storage, size=57)
    lagged = xg.predictors(storage, lags={"storage": 1})[:, 1]
    assert storage[lagged.isnull()].values.tolist() == [0, 9, 31]
    with pytest.raises(ValueError, match="'storage' has two times in one step of 1 month, 2003-08-01"):
        xg.predictors([counted(months), counted(stamps.insert(7, months[7]), "storage")])


@pytest.mark.parametrize(
    ("freq", "units"), [("h", "days since 1850-01-01"), ("D", "seconds since 1900-01-01")]
)
def test_stamps_that_float32_has_rounded(freq, units, opened):
    time = pd.date_range("2019-12-30", periods=100, freq=freq)
    unit, _, origin = units.partition(" since ")
    numbers = ((time - pd.Timestamp(origin)) / pd.Timedelta(1, unit)).values.astype("f4")
    stored = counted(numbers, "model").assign_coords(time=("time", numbers, {"units": units}))
    assert not opened(stored, reader=xr.load_dataset).indexes["time"].equals(time)
    assert opened(stored).indexes["time"].equals(time)


def test_the_last_second_of_a_day_is_that_day():
    days = pd.date_range("2001", periods=9)
    assert_paired(counted(days, "a"), counted(days + pd.Timedelta("23:59:59")), size=9)


@pytest.mark.parametrize(
    ("labels", "attrs"),
    [
        ([20010227.5, 20010228.5, 20010301.5], {"units": "day as %Y%m%d.%f"}),
        ([2001022712, 2001022812, 2001030112], {"units": "YYYYMMDDHH"}),
        ([20010227, 20010228, 20010301], {}),
        (["20010227", "20010228", "20010301"], {}),
        ([b"2001-02-27_06:00:00", b"2001-02-28_06:00:00", b"2001-03-01_06:00:00"], {}),
    ],
)
def test_dates_written_as_numbers_or_text(labels, attrs):
    written = counted(labels, "a").assign_coords(time=("time", labels, attrs))
    assert_paired(written, counted(pd.date_range("2001-02-27", periods=3)), size=3)
    assert xg.composite(written, "month").values.tolist() == [0.5, 2]


def test_written_dates_keep_their_calendar_and_counters_stay_numbers():
    def spelled(labels, **attrs):
        return xg.predictors(counted(labels).assign_coords(time=("time", labels, attrs))).time

    assert spelled([20010229, 20010230], units="yyyymmdd", calendar="360_day").dt.calendar == "360_day"
    assert spelled([200112.5, 200201.5], units="month as %Y%m.%f").dt.day.values.tolist() == [16, 16]
    assert spelled(np.arange(200101, 200130)).dtype.kind == "i"
    with pytest.raises(ValueError, match=r"'yyyymmdd' that are no dates.*calendar"):
        spelled([20010229, 20010230], units="yyyymmdd")


@pytest.mark.parametrize(
    ("attrs", "day"),
    [
        ({"calendar": "GREGORIAN"}, "02-29"),
        ({"calendar": " "}, "02-29"),
        ({"calendar": "no_leap"}, "03-01"),
        ({"calendar_type": "NOLEAP"}, "03-01"),
        ({"calendar": "366_days"}, "02-29"),
        ({"calendar": "THIRTY_DAY_MONTHS"}, "02-30"),
    ],
)
def test_calendars_by_their_other_names(attrs, day, opened):
    data = counted([0]).assign_coords(time=("time", [59], attrs | {"units": "days since 2000-01-01"}))
    assert opened(data).time.dt.strftime("%m-%d").item() == day


@pytest.mark.parametrize(
    ("first", "last", "size"),
    [("2001", "20020630", 18), ("200103", "2001-4", 2), ("2001-01-20", "2001-03-02", 3), (None, 2001, 12)],
)
@pytest.mark.parametrize("freq", ["MS", "ME"])
def test_a_span_takes_the_months_that_it_reaches_into(first, last, size, freq):
    assert between(counted(pd.date_range("2001", periods=36, freq=freq)).time, first, last).sum() == size


@pytest.mark.parametrize(
    "end", ["2002.1", "02", "01-06-02", "20021", "20021301", "2002-06-30 25:00", "-2002"]
)
def test_a_date_that_could_be_misread_is_refused(end):
    with pytest.raises(ValueError, match=r"is no date of a record that runs from 2001-01-01.*2020-06-30"):
        between(counted(pd.date_range("2001", periods=900)).time, end, None)


def test_a_span_of_model_years():
    time = counted(xr.date_range("0001", periods=60, freq="MS", calendar="noleap")).time
    assert between(time, "2", "0003-06").sum() == 18


def test_masks_and_weights_are_put_on_the_times_of_the_data():
    days = pd.date_range("2001", periods=90)
    data = counted(days)

    def placed(field, **options):
        return on_labels(field, data, what="weights", **options)

    noon = counted(days + pd.Timedelta("12h")).rename(time="valid_time")
    xr.testing.assert_equal(placed(noon[::-1]), data.variable)
    assert placed(data[[4]]).dims == ()
    assert np.flatnonzero(placed(data[[4, 9, 40, 70]] > 0, absent=False)).tolist() == [4, 9, 40, 70]
    months = counted(pd.date_range("2001", periods=90, freq="MS"))
    for chosen in ([3, 50], [3, 10, 50]):
        assert np.flatnonzero(on_labels(months[chosen], months, what="mask", absent=0)).tolist() == chosen
    with pytest.raises(ValueError, match="weights has no value for 2001-01-01"):
        placed(data[1:])
    for other in (
        data.resample(time="MS").mean(),
        data[::7],
        counted(pd.date_range("2001", periods=9, freq="h")),
    ):
        with pytest.raises(ValueError, match="different time steps"):
            placed(other, absent=False)
