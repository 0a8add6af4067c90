"""What was done, in words: the provenance as a methods paragraph with its references."""

import re
from collections.abc import Iterator
from typing import Any

import xarray as xr

from ..grid.provenance import read_provenance
from ..grid.time import steps_per_year
from ..plot import labels
from ..plot.effects import CORRELATED
from ..plot.local import ADEQUATE_R2
from .atlas import Atlas
from .digest import Digest
from .parts import listing
from .references import REFERENCES

FALSE_DISCOVERIES = 0.05
_QUESTIONS = {
    "cell": "why one time differs from another in the same cell",
    "season": "why a time is unusual for its month",
    "global": "why a place and time differ from the grid as a whole",
    "tree_path": "why a row differs from the trees' training data",
    "reference": "why a row differs from the reference data",
}


class Study:
    def __init__(self, digest: Digest, atlas: Atlas) -> None:
        self.digest, self.atlas = digest, atlas
        self.provenance = read_provenance(digest.cube)
        self.model: dict[str, Any] = self.provenance.get("model") or {}
        target = self.provenance.get("target") or {}
        self.target = str(target.get("name") or "the target")
        self.units = labels.pretty_units(target.get("units"))
        self.in_sample = self.model.get("per") in ("cell", "grid") and not self.model.get("cv")
        self.cited: set[str] = set()

    @property
    def period(self) -> str:
        """The dates that the cube holds, which a selection may have narrowed."""
        if self.digest.time is None:
            ends = [str(end) for end in self.provenance.get("period") or []]
        else:
            time = self.digest.cube[self.digest.time]
            ends = [labels.label_of(time[k]).removeprefix(f"{time.name} ") for k in (0, -1)]
        monthly = self.digest.dated and (steps_per_year(self.digest.cube[self.digest.time]) or 365) <= 12
        detail = r"-\d\d( .*)?$" if monthly else r" \d\d:.*"
        return " to ".join(dict.fromkeys(re.sub(detail, "", end) for end in ends))

    @property
    def facts(self) -> list[str]:
        """The line under the title."""
        name = self.digest.cube["observed"].attrs.get("long_name") if "observed" in self.digest.cube else None
        name = str(name or "").removeprefix("observed").strip()
        cells = int(self.digest.explained.sum())
        where = labels.selection(self.digest.cube) if self.atlas.single else ""
        model = self.model.get("name", "") + {"cell": " per cell", "grid": ", pooled"}.get(
            self.model.get("per", ""), ""
        )
        quantity = f"{name or self.target} ({self.units})" if self.units else name
        return [
            fact
            for fact in (quantity, self.period, where or f"{cells:,} cell{'s' * (cells != 1)}", model)
            if fact
        ]

    @property
    def validation(self) -> str:
        if self.in_sample:
            return "These scores are from the training data, so they flatter the model."
        if self.model.get("cv"):
            return "Scores are out of fold."
        return "The model was fitted elsewhere: scores are fair only if it never saw these data."

    def question(self, attributions: xr.DataArray) -> str:
        question = _QUESTIONS.get(attributions.attrs.get("background", ""))
        return f"The attributions answer {question}." if question else ""

    def cite(self, *keys: str) -> str:
        self.cited.update(keys)
        return f"({'; '.join(keys)})"

    @property
    def references(self) -> list[str]:
        return [text for key, text in REFERENCES.items() if key in self.cited]

    def paragraph(self) -> str:
        sentences = [*self._data(), *self._model()]
        for method in self.provenance.get("methods", []):
            write = getattr(self, f"_method_{method['name'].lower()}", self._other_method)
            sentences += write(method)
        return " ".join([*sentences, *self._curves(), *self._closing()])

    def _data(self) -> Iterator[str]:
        features, cells = self.provenance.get("features", []), int(self.digest.explained.sum())
        yield (
            f"We related {self.target}{f' ({self.units})' * bool(self.units)} to {len(features)} "
            f"predictor{'s' * (len(features) != 1)} ({', '.join(features)}) in {cells:,} cell{'s' * (cells != 1)}"
            f"{f', for {self.period}' * bool(self.period)}."
        )
        handled = "passed to the model" if self.provenance.get("missing") == "model" else "left out"
        yield f"Rows with a missing predictor were {handled}."

    def _model(self) -> Iterator[str]:
        name, per = self.model.get("name"), self.model.get("per")
        if not self.model:
            yield "No model was fitted."
        elif per not in ("cell", "grid"):
            yield f"The model ({name}) was fitted beforehand."
        else:
            settings = ", ".join(f"{key}={value}" for key, value in self.model.get("parameters", {}).items())
            yield f"One {name}{f' ({settings})' * (0 < len(settings) < 120)} was fitted {'in each cell' if per == 'cell' else 'to all cells together'}"
            if self.in_sample:
                yield "on the whole record, so all results are in sample."
            else:
                gap = self.model.get("gap")
                yield (
                    f"with {self.model['cv']} contiguous folds in time"
                    + (f" and a gap of {gap} step{'s' * (gap != 1)}" if gap else "")
                    + ";"
                )
                yield "each training time was predicted and explained by the fold that had not seen it."

    def _attrs(self, name: str) -> dict[str, Any]:
        return self.digest.cube[name].attrs if name in self.digest.cube else {}

    def _against(self, name: str, options: dict[str, Any]) -> str:
        attrs = self._attrs(name)
        background = attrs.get("background", options.get("background"))
        text = (
            f"with {labels.BACKGROUNDS.get(str(background), labels.BACKGROUNDS['reference'])} as background"
        )
        text += f" ({options.get('background_size')} rows, drawn by area)" if background == "global" else ""
        return text + (
            f", on the {attrs['link']} scale" if attrs.get("link", "identity") != "identity" else ""
        )

    def _method_shap(self, options: dict[str, Any]) -> Iterator[str]:
        attrs = self._attrs("shap")
        kind = "Path-dependent" if attrs.get("background") == "tree_path" else "Interventional"
        sources = ["Lundberg and Lee, 2017", *["Lundberg et al., 2020"] * (self.model.get("kind") == "trees")]
        how = "computed exactly"
        if attrs.get("estimate") == "sampled":
            how = f"estimated from nsim = {attrs.get('nsim')} antithetic pairs of permutations {self.cite('Štrumbelj and Kononenko, 2014')}"
        if attrs:
            yield f"{kind} SHAP values {self.cite(*sources)} were {how}, {self._against('shap', options)}."
        if "shap_se" in self.digest.maps:
            yield f"Their mean standard error was {labels.number(float(self.atlas.mean(self.digest.maps['shap_se'])))}."

    def _method_shapinteractions(self, options: dict[str, Any]) -> Iterator[str]:
        yield f"SHAP interaction values {self.cite('Lundberg et al., 2020')} were exact, {self._against('shap_interaction', options)}."

    def _method_breakdown(self, options: dict[str, Any]) -> Iterator[str]:
        order = "in a given order" if options.get("order") else "in the order of their lone effects"
        yield f"Break-down profiles {self.cite('Biecek and Burzykowski, 2021')} fixed the features {order}, {self._against('breakdown', options)}."

    def _method_ale(self, options: dict[str, Any]) -> Iterator[str]:
        yield f"Accumulated local effects, or ALE {self.cite('Apley and Zhu, 2020')}, used up to {options.get('bins')} quantile bins."

    def _method_pdp(self, options: dict[str, Any]) -> Iterator[str]:
        yield f"Partial dependence {self.cite('Friedman, 2001')} was evaluated at up to {options.get('points')} quantiles."

    def _method_permutationimportance(self, options: dict[str, Any]) -> Iterator[str]:
        loss = str(self._attrs("permutation_importance").get("loss", options.get("loss")))
        loss = {"nse": "1 − NSE", "kge": "1 − KGE", "rmse": "RMSE", "mse": "MSE", "mae": "MAE"}.get(
            loss, loss
        )
        together = {"None": "", "driver": ", with each variable's lags shuffled together"}.get(
            str(options.get("groups")), ", with groups of features shuffled together"
        )
        yield f"Permutation importance {self.cite('Breiman, 2001')} is the mean rise in {loss} over {options.get('repeats')} repeats{together}."
        widened = (
            f", widened for folds that share training data {self.cite('Nadeau and Bengio, 2003')}"
            if self.model.get("cv")
            else ""
        )
        yield f"Its one-sided test uses the variance among blocks of time{widened};"
        yield f"the false discovery rate over cells was held at {FALSE_DISCOVERIES:.0%} {self.cite('Benjamini and Hochberg, 1995', 'Wilks, 2016')}."

    def _method_lime(self, options: dict[str, Any]) -> Iterator[str]:
        yield f"LIME {self.cite('Ribeiro et al., 2016')} used a kernel width of {options.get('kernel_width')}."
        if "lime_r2" in self.digest.maps:
            r2, cells = self.digest.maps["lime_r2"], self.digest.explained
            yield f"Its local R² averaged {float(self.atlas.mean(r2, cells)):.2f}, and the cell's mean was below {ADEQUATE_R2} in {self.atlas.share(r2 < ADEQUATE_R2, cells)} of {self.atlas.whole}."

    def _method_residuals(self, options: dict[str, Any]) -> Iterator[str]:
        yield f"Skill was scored in each cell by the NSE {self.cite('Nash and Sutcliffe, 1970')} and KGE {self.cite('Gupta et al., 2009')}, and the residuals are shown in a panel of four plots."
        if self.digest.greyed.any():
            yield f"Cells with an NSE of {labels.number(self.digest.min_skill)} or less were left out of the summaries of drivers."

    def _method_importance(self, options: dict[str, Any]) -> Iterator[str]:
        if "measure" in self.digest.cube.coords:
            names = listing(self.digest.cube["measure"].values)
            yield f"Features were ranked by the importance measures {names} {self.cite('Cappelli and Grimaldi, 2023')}."

    def _other_method(self, options: dict[str, Any]) -> Iterator[str]:
        settings = ", ".join(f"{key}={value}" for key, value in options.items() if key != "name")
        yield f"The method {options['name']}({settings}) was also applied."

    def _curves(self) -> Iterator[str]:
        """xaiHydro asks which kind of curve was used, and why."""
        if "max_correlation" not in self.digest.maps:
            return
        tied = (self.digest.maps["max_correlation"] > CORRELATED).any("feature")
        if not (tied & self.digest.trusted).any():
            yield f"No two features had |r| above {CORRELATED}, so ALE and partial dependence are both sound."
            return
        where = "" if self.atlas.single else f" in {self.atlas.share(tied)} of {self.atlas.scope}"
        yield f"Some features had |r| above {CORRELATED}{where},"
        if "ale" in self.digest.cube:
            yield "so ALE is preferred to partial dependence, which would evaluate combinations that never occur."
        else:
            yield "where partial dependence evaluates combinations that never occur and ALE would be sounder."

    def _closing(self) -> Iterator[str]:
        if not self.atlas.single:
            yield (
                "Statistics over cells are weighted by area."
                if self.digest.by_area
                else "All cells count equally, as their areas are not known."
            )
        seed, fit_seed = self.provenance.get("seed"), self.model.get("seed")
        yield f"The random seed was {seed}" + (
            f" ({fit_seed} for fitting)." if fit_seed not in (None, seed) else "."
        )
        versions = {
            key.replace("_", "-"): value for key, value in self.provenance.get("versions", {}).items()
        }
        software = f"xaihydro-grid {versions.get('xaihydro-grid', '')}".strip()
        yield f"The analysis was made with {software}, and is reported after the checklist of xaiHydro {self.cite('Islam et al., 2026')}."
