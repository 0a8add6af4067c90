from . import datasets as datasets
from . import plot as plot
from .analysis.drivers import by_driver as by_driver
from .analysis.drivers import dominant_driver as dominant_driver
from .analysis.drivers import driver_share as driver_share
from .grid.explain import explain as explain
from .grid.fit import fit as fit
from .grid.model import Model as Model
from .grid.model import wrap as wrap
from .grid.predictors import anomalies as anomalies
from .grid.predictors import predictors as predictors
from .methods.ale import ALE as ALE
from .methods.base import Method as Method
from .methods.base import Output as Output
from .methods.cell import Cell as Cell
from .methods.cell import Setup as Setup
from .methods.pdp import PDP as PDP
from .methods.permutation import PermutationImportance as PermutationImportance
from .methods.residuals import Residuals as Residuals
from .methods.shap import SHAP as SHAP
from .methods.shap import SHAPInteractions as SHAPInteractions
from .storage.cube import open_cube as open_cube
from .storage.cube import save as save

__version__: str
