"""What was studied and how, from the provenance, in the words that all chapters share."""

import re
from typing import Any

import xarray as xr

from ..grid.provenance import holds_nothing_out, read_provenance, was_fitted
from ..labels.baselines import Baseline
from ..labels.time import steps_per_year
from ..plot import labels
from ..plot.labels import in_units
from .atlas import Atlas
from .digest import Digest
from .parts import counted, listing

FALSE_DISCOVERIES = 0.05
_QUESTIONS = {
    "cell": "why one time differs from another in the same cell",
    "season": "why a time is unusual for its month",
    "global": "why a place and time differ from the grid as a whole",
    "tree_path": "why a row differs from the trees' training data",
    "reference": "why a row differs from the reference data",
}
_VALIDATION = {
    "out of fold": "Scores are out of fold.",
    "unseen": "Scores are for times outside the training period.",
    "unrecognised": "These times could not be matched to those of training, so scores may be in sample.",
}


class Study:
    def __init__(self, digest: Digest, atlas: Atlas) -> None:
        self.digest, self.atlas = digest, atlas
        self.provenance = read_provenance(digest.cube)
        self.model: dict[str, Any] = self.provenance.get("model") or {}
        target = self.provenance.get("target") or {}
        self.target = str(target.get("name") or "the target")
        self.target_baseline = Baseline.parse(target.get("baseline", ""))
        self.units = labels.pretty_units(target.get("units"))
        self.was_fitted = was_fitted(self.model)
        #: Nothing was held out, and the rows may be those of training. Which they are, no provenance shows.
        self.in_sample = holds_nothing_out(self.model) and self.provenance.get("validation") != "unseen"
        self.may_be_in_sample = self.in_sample or self.provenance.get("validation") == "unrecognised"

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
        observed = self.digest.cube["observed"].attrs if "observed" in self.digest.cube else {}
        name = str(observed.get("long_name", "")).removeprefix("observed").strip() or self.target
        where = labels.selection(self.digest.cube) if self.atlas.single else ""
        cells = counted(self.digest.n_explained, "cell")
        per = {"cell": " per cell", "grid": ", pooled", "region": " per region"}.get(
            self.model.get("per", ""), ""
        )
        facts = [in_units(name, self.units), self.period, where or cells, self.model.get("name", "") + per]
        return [fact for fact in facts if fact]

    @property
    def validation(self) -> str:
        if self.in_sample:
            return "The fit held nothing out, so scores flatter the model wherever and whenever it trained."
        if self.model.get("space"):
            return "Scores are from places that the model had not seen."
        if self.was_fitted:
            return _VALIDATION[self.provenance.get("validation", "out of fold")]
        return "The model was fitted elsewhere: scores are fair only if it never saw these data."

    @property
    def chosen_rows(self) -> str:
        """The masks that chose among the times, in words; empty if there were none."""
        masks = [
            f"those marked “{name}”" if name else "those of a mask"
            for name in self.provenance.get("where", [])
        ]
        return listing(dict.fromkeys(masks)) if masks else ""

    def question(self, attributions: xr.DataArray) -> str:
        question = _QUESTIONS.get(attributions.attrs.get("background", ""))
        text = f"The attributions answer {question}." if question else ""
        shap = self.digest.cube["shap"].attrs if self.digest.attribution == "shap" else {}
        if "order" in shap:
            text += " They follow an assumed causal order, which credits a cause with its indirect effects."
        elif "dependence" in shap:
            text += " They are conditional, so correlated predictors share credit, whichever the model uses."
        return text.strip()
