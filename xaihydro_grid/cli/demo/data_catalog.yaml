# Named sources of data. Paths are relative to this file.

water_balance:  # synthetic and daily, on the coastlines of Europe
  driver:
    name: water_balance
    options: {n_lat: 32, n_lon: 40, years: 3, seed: 0}

# my_data:
#   uri: era5/*.nc
#   data_adapter:
#     rename: {tp: precipitation, t2m: temperature}
#     unit_add: {temperature: -273.15}
#   metadata:
#     attrs:
#       temperature: {units: degC}
