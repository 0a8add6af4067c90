"""The ``model`` of a job file: an estimator to fit, a file to load, or none."""

import pkgutil
from typing import Annotated, Any, Self

import pydantic
from pydantic import Field

from ..private import check_parameters
from ..storage.settings import FileName, Integer, Label, Number, Settings, Several, require_known

#: A job names its estimator from this list, so that a job file can run no other code.
ESTIMATORS = {
    name: module
    for module, names in {
        "xaihydro_grid": ["RandomForest", "BoostedTrees"],
        "sklearn.ensemble": [
            kind + task
            for kind in ("RandomForest", "ExtraTrees", "HistGradientBoosting", "GradientBoosting")
            for task in ("Regressor", "Classifier")
        ],
        "sklearn.tree": ["DecisionTreeRegressor", "DecisionTreeClassifier"],
        "sklearn.linear_model": [
            "LinearRegression",
            "Ridge",
            "Lasso",
            "ElasticNet",
            "PoissonRegressor",
            "TweedieRegressor",
            "LogisticRegression",
        ],
        "xgboost": ["XGBRegressor", "XGBClassifier"],
        "lightgbm": ["LGBMRegressor", "LGBMClassifier"],
    }.items()
    for name in names
}


class FoldOptions(Settings):
    """The keys of `Folds`."""

    time: Integer | None = None
    #: A number of groups, or the variable that labels them.
    space: pydantic.StrictInt | str | None = None
    contiguous: pydantic.StrictBool | None = None


def _read_folds(given: Any) -> Any:
    if isinstance(given, dict):
        return FoldOptions.model_validate(given)
    return pydantic.TypeAdapter(Integer | None).validate_python(given)


class Fitting(Settings):
    """An estimator to fit. The keys after ``parameters`` are those of `fit`, and have its defaults."""

    estimator: str
    parameters: dict[str, Any] = Field(default_factory=dict)
    #: "cell", "grid" or the variable that labels regions.
    per: str | None = None
    neighbours: Integer | None = None
    window: Integer | None = None
    bootstrap: Integer | None = None
    #: A variable, or "area".
    weights: str | None = None
    cv: Annotated[Integer | FoldOptions | None, pydantic.PlainValidator(_read_folds)] = None
    standardize: pydantic.StrictBool | None = None
    gap: Integer | None = None
    target_class: Label | None = None

    @pydantic.model_validator(mode="after")
    def _check_estimator(self) -> Self:
        require_known([self.estimator], ESTIMATORS, "estimator")
        require_known(self.parameters, self._estimator_class()().get_params(), f"{self.estimator} parameter")
        check_parameters(self.make_estimator())
        return self

    @property
    def variables(self) -> list[str]:
        """The variables that its options name."""
        named = [self.per, self.weights, self.cv.space if isinstance(self.cv, FoldOptions) else None]
        return [name for name in named if isinstance(name, str) and name not in ("cell", "grid", "area")]

    def _estimator_class(self) -> Any:
        module = ESTIMATORS[self.estimator]
        try:
            return pkgutil.resolve_name(f"{module}:{self.estimator}")
        except ModuleNotFoundError:
            raise ValueError(f"{self.estimator} needs {module}. Run: pip install {module}") from None

    def make_estimator(self) -> Any:
        return self._estimator_class()(**self.parameters)


class ModelFile(Settings):
    """A model fitted earlier. The keys after ``file`` are those of `wrap`, for a booster's own file."""

    file: FileName
    features: Several[str] | None = None
    target_class: Label | None = None
    output: Integer | None = None
    units: str | None = None
    missing_value: Number | None = None


def read_model(given: Any) -> Fitting | ModelFile | None:
    if given is None or str(given).lower() == "none":
        return None
    if isinstance(given, str):
        given = {"file" if "." in given or "/" in given else "estimator": given}
    if isinstance(given, dict) and not {"estimator", "file"} & given.keys():
        require_known(given, Fitting.model_fields | ModelFile.model_fields, "key")
        raise ValueError("Give either 'estimator', to fit a model, or 'file', to load one.")
    return (ModelFile if isinstance(given, dict) and "file" in given else Fitting).model_validate(given)
