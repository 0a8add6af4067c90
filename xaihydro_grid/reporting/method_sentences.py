"""What the methods paragraph says of each method of explanation."""

from collections.abc import Callable, Iterator
from typing import Any

from ..plot import labels
from ..plot.effects import CORRELATED
from ..plot.local import ADEQUATE_R2
from .parts import listing
from .study import FALSE_DISCOVERIES, Study


def _groups_in_words(groups: Any) -> str:
    if not isinstance(groups, dict):
        return "each driver" if groups == "driver" else "each group"
    named = (f"{name}: {own if isinstance(own, str) else ', '.join(own)}" for name, own in groups.items())
    return f"each group ({'; '.join(named)})"


class MethodSentences:
    """``cite`` notes the references that it is given, and words the citation."""

    def __init__(self, study: Study, cite: Callable[..., str]) -> None:
        self.study, self.digest, self.atlas, self.model = study, study.digest, study.atlas, study.model
        self.cite = cite

    def __iter__(self) -> Iterator[str]:
        writers: dict[str, Callable[[dict[str, Any]], Iterator[str]]] = {
            "SHAP": self._shap,
            "SHAPInteractions": self._interactions,
            "IntegratedGradients": self._gradients,
            "BreakDown": self._breakdown,
            "ALE": self._ale,
            "PDP": self._pdp,
            "PermutationImportance": self._permutation,
            "LIME": self._lime,
            "Residuals": self._residuals,
            "Importance": self._importance,
        }
        methods = self.study.provenance.get("methods", [])
        for method in methods:
            # Of two of a kind, the report shows the one that kept its usual name, or else the first.
            shown = min((m for m in methods if m["name"] == method["name"]), key=lambda m: "named" in m)
            if method is shown:
                yield from writers.get(method["name"], self._other_method)(method)
            elif method["name"] == "SHAP":
                yield "A further set of values is in the cube, but is not drawn."
                yield from self._shap(method, method["named"])
            else:
                yield from self._other_method(method)
        yield from self._curves()

    def _attrs(self, name: str) -> dict[str, Any]:
        return self.digest.cube[name].attrs if name in self.digest.cube else {}

    def _against(self, name: str, options: dict[str, Any]) -> str:
        attrs = self._attrs(name)
        background = attrs.get("background", options.get("background"))
        link = attrs.get("link", "identity")
        text = f"with {labels.BACKGROUNDS.get(str(background), background)} as background"
        if background == "season" and self.model.get("memory"):
            text = "with the same date in each year of the cell's record as background"
        text += f" ({options.get('background_size')} rows, drawn by area)" if background == "global" else ""
        return text if link == "identity" else f"{text}, on the {link} scale"

    def _shap(self, options: dict[str, Any], name: str = "shap") -> Iterator[str]:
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

    def _interactions(self, options: dict[str, Any]) -> Iterator[str]:
        yield (
            f"SHAP interaction values {self.cite('Lundberg et al., 2020')} were exact, "
            f"{self._against('shap_interaction', options)}."
        )

    def _gradients(self, options: dict[str, Any]) -> Iterator[str]:
        baseline = self._attrs("integrated_gradients").get("baseline")
        means = {"mean": "each predictor's mean", "season": "each predictor's mean for the time of year"}
        yield (
            f"Integrated gradients {self.cite('Sundararajan et al., 2017')} started from "
            f"{means.get(str(baseline), f'{baseline}, and the means of any other predictors')}, with steps "
            "chosen for a completeness error under 1%."
        )

    def _breakdown(self, options: dict[str, Any]) -> Iterator[str]:
        order = "in a given order" if options.get("order") else "in the order of their lone effects"
        yield (
            f"Break-down profiles {self.cite('Biecek and Burzykowski, 2021')} fixed the features "
            f"{order}, {self._against('breakdown', options)}."
        )

    def _ale(self, options: dict[str, Any]) -> Iterator[str]:
        yield (
            f"Accumulated local effects, or ALE {self.cite('Apley and Zhu, 2020')}, used up to "
            f"{options.get('bins')} quantile bins."
        )
        if pair := options.get("pair"):
            yield (
                f"The second-order ALE of {pair[0]} and {pair[1]} used the same bins, and bins without data "
                "took the local effect of their neighbours."
            )

    def _pdp(self, options: dict[str, Any]) -> Iterator[str]:
        yield (
            f"Partial dependence {self.cite('Friedman, 2001')} was evaluated at up to "
            f"{options.get('points')} quantiles."
        )

    def _permutation(self, options: dict[str, Any]) -> Iterator[str]:
        loss = str(self._attrs("permutation_importance").get("loss", options.get("loss")))
        loss = labels.LOSSES.get(loss, loss)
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

    def _lime(self, options: dict[str, Any]) -> Iterator[str]:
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

    def _residuals(self, options: dict[str, Any]) -> Iterator[str]:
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

    def _importance(self, options: dict[str, Any]) -> Iterator[str]:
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
