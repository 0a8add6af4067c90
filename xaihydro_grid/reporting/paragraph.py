"""The methods paragraph and its references, after xaiHydro's reporting checklist."""

from collections import defaultdict
from collections.abc import Iterator

from ..grid.provenance import holds_nothing_out
from ..labels import axes
from ..plot.labels import in_units
from .method_sentences import MethodSentences
from .parts import counted, listing
from .references import REFERENCES
from .study import Study

_SCOPES = {"cell": "in each cell", "grid": "to all cells together", "region": "in each region"}
_BLOCKS = {
    "contiguous": "contiguous folds in time",
    "dealt": "folds of two blocks of time each, placed so that all have the same mean date,",
}
_ANSWERED = {
    "out of fold": "each training time was predicted and explained by the fold that had not seen it.",
    "unseen": "the times explained lie outside its training period, and went to the mean of the folds.",
    "unrecognised": "these times could not be matched to its training times, so results may be in sample.",
}


class Paragraph:
    """It describes the data, the model, the methods and the software, in that order."""

    def __init__(self, study: Study) -> None:
        self.study, self.digest, self.atlas, self.model = study, study.digest, study.atlas, study.model
        self.cited: set[str] = set()
        methods = MethodSentences(study, self.cite)
        self.text = " ".join([*self._data(), *self._model(), *self._pooling(), *methods, *self._closing()])

    def cite(self, *keys: str) -> str:
        self.cited.update(keys)
        return f"({'; '.join(keys)})"

    @property
    def references(self) -> list[str]:
        return [text for key, text in REFERENCES.items() if key in self.cited]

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
            yield (f"One {name}{f' ({settings})' * (0 < len(settings) < 120)} was fitted {_SCOPES[str(per)]}")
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

    def _pooling(self) -> Iterator[str]:
        if per := self.study.provenance.get("per"):
            scope = "the grid" if per == "grid" else "each region"
            yield (
                f"Curves, importance and skill were taken over the rows of {scope}, "
                "with jackknife errors over blocks of time and groups of places. "
                "In these, every row had the same weight, whatever the area of its cell."
            )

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
