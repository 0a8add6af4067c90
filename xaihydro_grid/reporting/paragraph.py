"""The methods paragraph and its references, after xaiHydro's reporting checklist."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..grid.provenance import holds_nothing_out
from ..labels import axes
from ..plot import labels
from ..plot.effects import CORRELATED
from ..plot.labels import in_units
from ..plot.local import ADEQUATE_R2
from .parts import counted, listing
from .references import REFERENCES
from .study import FALSE_DISCOVERIES, Study

_LOSSES = {"nse": "1 − NSE", "kge": "1 − KGE", "rmse": "RMSE", "mse": "MSE", "mae": "MAE"}
_UNITS = {"cell": "in each cell", "grid": "to all cells together", "region": "in each region"}
_BLOCKS = {
    "contiguous": "contiguous folds in time",
    "dealt": "folds of two blocks of time each, placed so that all have the same mean date,",
}
_ANSWERED = {
    "out of fold": "each training time was predicted and explained by the fold that had not seen it.",
    "unseen": "the times explained lie outside its training period, and went to the mean of the folds.",
    "unrecognised": "these times could not be matched to its training times, so results may be in sample.",
}


def _groups_in_words(groups: Any) -> str:
    if not isinstance(groups, dict):
        return "each driver" if groups == "driver" else "each group"
    named = (f"{name}: {own if isinstance(own, str) else ', '.join(own)}" for name, own in groups.items())
    return f"each group ({'; '.join(named)})"


class Paragraph:
    """Each method that the provenance names is described by the ``_method_`` of that name."""

    def __init__(self, study: Study) -> None:
        self.study, self.digest, self.atlas, self.model = study, study.digest, study.atlas, study.model
        self.cited: set[str] = set()
        self.text = self._write()

    def cite(self, *keys: str) -> str:
        self.cited.update(keys)
        return f"({'; '.join(keys)})"

    @property
    def references(self) -> list[str]:
        return [text for key, text in REFERENCES.items() if key in self.cited]

    def _write(self) -> str:
        sentences = [*self._data(), *self._model()]
        methods = self.study.provenance.get("methods", [])
        for method in methods:
            # Of two of a kind, the report shows the one that kept its usual name, or else the first.
            shown = min((m for m in methods if m["name"] == method["name"]), key=lambda m: "named" in m)
            if method is not shown and method["name"] == "SHAP":
                sentences += ["A further set of values is in the cube, but is not drawn."]
                sentences += self._method_shap(method, method["named"])
            else:
                own = getattr(self, f"_method_{method['name'].lower()}", None) if method is shown else None
                sentences += (own or self._other_method)(method)
        return " ".join([*sentences, *self._curves(), *self._closing()])

    def _data(self) -> Iterator[str]:
        study, cells = self.study, counted(self.digest.n_explained, "cell")
        features = study.provenance.get("features", [])
        predictors = f"{counted(len(features), 'predictor')} ({', '.join(features)})"
        period = f", for {study.period}" if study.period else ""
        yield f"We related {in_units(study.target, study.units)} to {predictors} in {cells}{period}."
        for step, part in (("anomalies", "seasonal cycle"), ("detrended", "trend")):
            names = study.provenance.get("preparation", {}).get(step, [])
            if names := [*names, *[study.target] * (step in study.target_baseline.kind)]:
                yield f"The {part} was removed from {listing(dict.fromkeys(names))}."
        if season := study.provenance.get("season"):
            yield f"After any lags were made, only {season} were kept, for the fit and the background too."
        if study.chosen_rows:
            yield f"Only some times were explained: {study.chosen_rows}."
        if grouped := list(self._drivers()):
            yield f"Several predictors counted as one driver: {listing(grouped)}."
        handled = "passed to the model" if self.study.provenance.get("missing") == "model" else "left out"
        yield f"Rows with a missing predictor were {handled}."

    def _drivers(self) -> Iterator[str]:
        """The drivers that are more than one variable's lags and windows, from the cube's own labels."""
        cube, members = self.digest.cube, defaultdict(list)
        if self.digest.attribution:
            for driver, feature in zip(axes.drivers(cube), axes.features(cube), strict=True):
                members[driver].append(feature)
        for driver, features in members.items():
            if len(features) > 1 and not all(f"{name}_".startswith(f"{driver}_") for name in features):
                yield f"{driver} ({', '.join(features)})"

    def _model(self) -> Iterator[str]:
        name, per = self.model.get("name"), self.model.get("per")
        if not self.model:
            yield "No model was fitted."
        elif not self.study.was_fitted:
            yield f"The model ({name}) was fitted beforehand."
            if memory := self.model.get("memory"):
                yield f"It had {counted(memory, 'time step')} of history at the start and after each gap."
        else:
            settings = ", ".join(f"{key}={value}" for key, value in self.model.get("parameters", {}).items())
            yield (f"One {name}{f' ({settings})' * (0 < len(settings) < 120)} was fitted {_UNITS[str(per)]}")
            if self.study.in_sample:
                yield "with nothing held out, so results are in sample wherever and whenever it trained."
            elif holds_nothing_out(self.model):
                yield "with nothing held out; the times explained lie outside its training period."
            elif not self.model.get("cv"):
                yield (
                    "with no times held out."
                    if self.model.get("space")
                    else "to resampled times, and explained the others."
                )
            else:
                gap = f" and a gap of {counted(self.model['gap'], 'step')}" if self.model.get("gap") else ""
                blocks = _BLOCKS[self.model.get("folds", "contiguous")]
                yield f"with {self.model['cv']} {blocks}{gap};"
                yield _ANSWERED[self.study.provenance.get("validation", "out of fold")]
            yield from self._design()

    def _design(self) -> Iterator[str]:
        model = self.model
        if steps := model.get("neighbours"):
            side = 2 * steps + 1
            yield f"Each cell's model was trained on the {side} × {side} cells around it, which shared folds."
        if years := model.get("window"):
            yield f"Each run of {counted(years, 'calendar year')} from {model['years'][0]} had its own model."
        if groups := model.get("space"):
            yield f"The cells formed {groups} groups in space, each answered by models that had not seen it."
        if weights := model.get("weights"):
            yield f"Training rows were weighted{f' by {weights}' * (weights != 'given')}."
        if model.get("standardized"):
            yield "Its features were standardised."
        if count := model.get("bootstrap"):
            yield f"The fit was repeated on {count} resamples of blocks of time {self.cite('Künsch, 1989')}."
        if per := self.study.provenance.get("per"):
            scope = "the grid" if per == "grid" else "each region"
            yield (
                f"Curves, importance and skill were taken over the rows of {scope}, "
                "with jackknife errors over blocks of time and groups of places."
            )

    def _attrs(self, name: str) -> dict[str, Any]:
        return self.digest.cube[name].attrs if name in self.digest.cube else {}

    def _against(self, name: str, options: dict[str, Any]) -> str:
        attrs = self._attrs(name)
        background = attrs.get("background", options.get("background"))
        link = attrs.get("link", "identity")
        text = f"with {labels.BACKGROUNDS.get(str(background), background)} as background"
        text += f" ({options.get('background_size')} rows, drawn by area)" if background == "global" else ""
        return text if link == "identity" else f"{text}, on the {link} scale"

    def _method_shap(self, options: dict[str, Any], name: str = "shap") -> Iterator[str]:
        attrs = self._attrs(name)
        kind = "Path-dependent" if attrs.get("background") == "tree_path" else "Interventional"
        sources = ["Lundberg and Lee, 2017", *["Lundberg et al., 2020"] * (self.model.get("kind") == "trees")]
        if options.get("conditional"):
            kind, sources = "Conditional", [sources[0], "Aas et al., 2021"]
        how = "computed exactly"
        if attrs.get("estimate") == "sampled":
            how = (
                f"estimated from nsim = {attrs.get('nsim')} antithetic pairs of permutations "
                f"{self.cite('Štrumbelj and Kononenko, 2014')}"
            )
        if attrs:
            yield f"{kind} SHAP values {self.cite(*sources)} were {how}, {self._against(name, options)}."
        if groups := options.get("groups"):
            yield f"The features of {_groups_in_words(groups)} were one player."
        if options.get("conditional"):
            yield "Absent predictors were drawn given the present ones, from a Gaussian copula."
        if order := options.get("order"):
            tiers = ", then ".join(tier if isinstance(tier, str) else listing(tier) for tier in order)
            yield f"Causes were credited first {self.cite('Frye et al., 2020')}: {tiers}, then any others."
        if self.model.get("memory"):
            yield "An absent predictor took its whole history from another part of the background's record."
        if f"{name}_se" in self.digest.maps:
            yield (
                "The mean standard error of the SHAP values was "
                f"{labels.number(float(self.atlas.mean(self.digest.maps[f'{name}_se'])))}."
            )

    def _method_shapinteractions(self, options: dict[str, Any]) -> Iterator[str]:
        yield (
            f"SHAP interaction values {self.cite('Lundberg et al., 2020')} were exact, "
            f"{self._against('shap_interaction', options)}."
        )

    def _method_integratedgradients(self, options: dict[str, Any]) -> Iterator[str]:
        baseline = self._attrs("integrated_gradients").get("baseline")
        means = {"mean": "each predictor's mean", "season": "each predictor's mean for the time of year"}
        yield (
            f"Integrated gradients {self.cite('Sundararajan et al., 2017')} started from "
            f"{means.get(str(baseline), f'{baseline}, and the means of any other predictors')}, with steps "
            "chosen for a completeness error under 1%."
        )

    def _method_breakdown(self, options: dict[str, Any]) -> Iterator[str]:
        order = "in a given order" if options.get("order") else "in the order of their lone effects"
        yield (
            f"Break-down profiles {self.cite('Biecek and Burzykowski, 2021')} fixed the features "
            f"{order}, {self._against('breakdown', options)}."
        )

    def _method_ale(self, options: dict[str, Any]) -> Iterator[str]:
        yield (
            f"Accumulated local effects, or ALE {self.cite('Apley and Zhu, 2020')}, used up to "
            f"{options.get('bins')} quantile bins."
        )
        if pair := options.get("pair"):
            yield (
                f"The second-order ALE of {pair[0]} and {pair[1]} used the same bins, and bins without data "
                "took the local effect of their neighbours."
            )

    def _method_pdp(self, options: dict[str, Any]) -> Iterator[str]:
        yield (
            f"Partial dependence {self.cite('Friedman, 2001')} was evaluated at up to "
            f"{options.get('points')} quantiles."
        )

    def _method_permutationimportance(self, options: dict[str, Any]) -> Iterator[str]:
        loss = str(self._attrs("permutation_importance").get("loss", options.get("loss")))
        loss = _LOSSES.get(loss, loss)
        groups = options.get("groups")
        together = f", with the features of {_groups_in_words(groups)} shuffled together" if groups else ""
        yield (
            f"Permutation importance {self.cite('Breiman, 2001')} is the mean rise in {loss} over "
            f"{options.get('repeats')} repeats{together}."
        )
        if self.model.get("memory"):
            yield "Whole histories were shifted in time, in place of shuffling single rows."
        if options.get("conditional"):
            yield (
                f"It is conditional {self.cite('Chamma et al., 2023')}: only the part of a predictor that "
                "the others do not determine was shuffled, by a Gaussian copula."
            )
        if "permutation_importance_p" not in self.digest.maps:
            return
        if self.digest.maps["permutation_importance_p"].isnull().all():
            yield "It was not tested."
            return
        widened = (
            f" and for folds that share training data {self.cite('Nadeau and Bengio, 2003')}"
            if self.model.get("cv")
            else ""
        )
        yield (
            "Its one-sided test keeps season and trend, by taking values from the same time of nearby years, "
            f"and allows for autocorrelation{widened}; the false discovery rate over cells was held at "
            f"{FALSE_DISCOVERIES:.0%} {self.cite('Benjamini and Hochberg, 1995', 'Wilks, 2016')}."
        )

    def _method_lime(self, options: dict[str, Any]) -> Iterator[str]:
        yield (
            f"LIME {self.cite('Ribeiro et al., 2016')} used a kernel width of {options.get('kernel_width')}."
        )
        if "lime_r2" in self.digest.maps:
            r2, cells = self.digest.maps["lime_r2"], self.digest.explained
            yield (
                f"Its local R² averaged {float(self.atlas.mean(r2, cells)):.2f}, and the cell's mean was "
                f"below {ADEQUATE_R2} in {self.atlas.share(r2 < ADEQUATE_R2, cells)} of "
                f"{self.atlas.whole}."
            )

    def _method_residuals(self, options: dict[str, Any]) -> Iterator[str]:
        where = "" if "per" in self.study.provenance else "in each cell "
        where += "over the whole record " * bool(self.study.chosen_rows)
        kge = "" if self.study.target_baseline.kind else f" and KGE {self.cite('Gupta et al., 2009')}"
        yield f"Skill was scored {where}by the NSE {self.cite('Nash and Sutcliffe, 1970')}{kge},"
        yield "and the residuals are shown in a panel of four plots."
        if self.digest.greyed.any():
            yield (
                f"Cells with an NSE of {labels.number(self.digest.min_skill)} or less were left out of "
                "the summaries of drivers."
            )

    def _method_importance(self, options: dict[str, Any]) -> Iterator[str]:
        if "measure" in self.digest.cube.coords:
            names = listing(self.digest.cube["measure"].values)
            yield (
                f"Features were ranked by the importance measures {names} "
                f"{self.cite('Cappelli and Grimaldi, 2023')}."
            )

    def _other_method(self, options: dict[str, Any]) -> Iterator[str]:
        settings = ", ".join(
            f"{key}={value}" for key, value in options.items() if key not in ("name", "named")
        )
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
            yield (
                "so ALE is preferred to partial dependence, which would evaluate combinations that "
                "never occur."
            )
        else:
            yield "where partial dependence evaluates combinations that never occur and ALE would be sounder."

    def _closing(self) -> Iterator[str]:
        if not self.atlas.single:
            yield (
                "Statistics over cells are weighted by area."
                if self.digest.by_area
                else "All cells count equally, as their areas are not known."
            )
        seed, fit_seed = self.study.provenance.get("seed"), self.model.get("seed")
        yield f"The random seed was {seed}" + (
            f" ({fit_seed} for fitting)." if fit_seed not in (None, seed) else "."
        )
        versions = {
            key.replace("_", "-"): value for key, value in self.study.provenance.get("versions", {}).items()
        }
        software = f"xaihydro-grid {versions.get('xaihydro-grid', '')}".strip()
        yield (
            f"The analysis was made with {software}, and is reported after the checklist of xaiHydro "
            f"{self.cite('Islam et al., 2026')}."
        )
