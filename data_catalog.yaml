# Named sources for xg.Catalog and for job files; docs/catalog.md has the format.
# Paths are relative to this file.

# The demo's data: a synthetic daily water balance on the coastlines of Europe.
water_balance:
  driver:
    name: water_balance
    options: {n_lat: 32, n_lon: 40, years: 3, seed: 0}

# A synthetic monthly drought grid.
drought:
  driver: drought

# A pattern for CMIP6 output, with a file for each variable and stretch of years.
# The files are not included: point uri at your own.
cmip6_historical:
  data_type: RasterDataset
  uri: data/cmip6/{variable}_*_ACCESS-ESM1-5_historical_r1i1p1f1_gn*.nc
  driver: raster_xarray
  data_adapter:
    rename: {pr: precipitation, tas: temperature}
    unit_mult: {precipitation: 86400}
    unit_add: {temperature: -273.15}
  metadata:
    category: climate
    attrs:
      precipitation: {units: mm d-1}
      temperature: {units: degC}
