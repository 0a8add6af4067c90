# Which drivers make runoff, where and when? Edit this file, then:
#     xaihydro-grid check job.yaml
#     xaihydro-grid run job.yaml --overwrite

# Sources of data_catalog.yaml, or paths such as "era5/*.nc". Paths are relative to this file.
data: water_balance
# period: [2001, 2002-06]
# region: {lat: [36, 48], lon: [-10, 20]}

predictors:
  variables: [precipitation, temperature, soil_moisture, wind_speed]  # wind is a decoy
  lags: {precipitation: [1]}
  # rolling: {precipitation: {7: sum}}
  # anomalies: true

target: runoff

model:
  estimator: BoostedTrees  # or RandomForest, or a library's estimator such as LGBMRegressor
  parameters: {n_estimators: 50, learning_rate: 0.15}
  per: cell  # a model for each cell; "grid" fits one for all
  cv: 5  # blocks of time: each day is explained by a model that never saw it

methods:
  - SHAP: {background: cell}  # "season" asks why a day was unusual for its time of year
  - ALE: {bins: 12}
  - PermutationImportance: {repeats: 5, groups: driver}
  - Residuals

# where: {period: 2003}  # explain only these rows
seed: 0

output: runoff.nc  # or .zarr
figures: figures
report: report.html
