"""A cell's rows as a model with memory meets them: in unbroken spells, each with its warm-up."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..kernels.batches import batches
from ..kernels.jit import Array
from .memory import WithMemory

#: A model with a shorter memory is also tried on this many steps, which leave it room to look ahead.
_TRIAL_STEPS = 30


@dataclass(eq=False)
class History:
    """Positions count its rows, which are all that the model can read, warm-up included."""

    model: WithMemory
    rows: Array
    #: The rows' positions on their time axis, and their counts of time steps.
    times: Array
    steps: Array
    #: Whether the model is run along the record, and not on each window.
    along: bool = False
    #: The predictions made so far.
    _known: Array = field(init=False)

    def __post_init__(self) -> None:
        self._known = np.full(len(self.rows), np.nan)

    @cached_property
    def ages(self) -> Array:
        """The steps before each row in its spell."""
        positions = np.arange(len(self.steps))
        is_first = np.diff(self.steps, prepend=-2) != 1
        return positions - np.maximum.accumulate(positions * is_first)

    @property
    def warm_up(self) -> int:
        return self.model.memory - (not self.along)

    @property
    def is_warm(self) -> Array:
        return self.ages >= self.warm_up

    def at(self, times: Array) -> Array:
        return np.searchsorted(self.times, times)

    def predict(self, wanted: Array) -> Array:
        if len(new := wanted[np.isnan(self._known[wanted])]):
            nobody, everyone = np.zeros((1, len(self.rows)), int), np.ones((1, 1, self.rows.shape[1]), bool)
            self._known[new] = self.predict_mixed(new, self.rows, nobody, everyone)[:, 0, 0]
        return self._known[wanted]

    def predict_mixed(self, wanted: Array, pool: Array, donors: Array, kept: Array) -> Array:
        """Predict with some features' whole histories taken from other rows.

        Parameters
        ----------
        wanted : increasing positions
        pool : (donor, feature) array
        donors : (draw, position) array
            The row of the pool that stands in at each position.
        kept : (draw, mixture, feature) boolean array
            The features that keep their own history.

        Returns
        -------
        (wanted, draw, mixture) array
        """
        draw_of, masks = np.arange(len(kept)).repeat(kept.shape[1]), kept.reshape(-1, kept.shape[2])
        result = np.empty((len(wanted), len(masks)))
        for served, spans, picked in self._spans(wanted):
            own = self.rows[spans]
            for part in batches(len(masks), spans.size, self.model.steps_a_call):
                series = pool.take(donors[draw_of[part, None, None], spans], axis=0)
                for run, column in zip(*masks[part].nonzero(), strict=True):
                    series[run, ..., column] = own[..., column]
                answers = self.model.run(series.reshape(-1, *own.shape[1:]))
                result[served, part] = answers.reshape(len(series), -1)[:, picked].T
        if not np.isfinite(result).all():
            hint = " Are there features that must stay together, as one driver?" * (not masks.all())
            raise ValueError(
                f"The model predicted {result[~np.isfinite(result)][0]} after its warm-up.{hint}"
            )
        return result.reshape(len(wanted), *kept.shape[:2])

    def _spans(self, wanted: Array) -> Iterator[tuple[slice, Array, Array | slice]]:
        """For parts of ``wanted``: the (series, time) positions to run, and which answers are theirs."""
        if not self.along:
            window = np.arange(1 - self.model.memory, 1)
            for part in batches(len(wanted), len(window), self.model.steps_a_call):
                yield part, wanted[part, None] + window, slice(None)
            return
        starts, firsts, counts = np.unique(wanted - self.ages[wanted], return_index=True, return_counts=True)
        for start, part in zip(starts, map(slice, firsts, firsts + counts), strict=True):
            yield part, np.arange(start, wanted[part][-1] + 1)[None], wanted[part] - start


def start(histories: Sequence[History]) -> None:
    """Find how one model reads time. If it runs along the record, run all cells as one batch."""
    long_enough = [each for each in histories if each.ages.max(initial=-1) >= each.model.memory - 1]
    if not long_enough:
        return
    first, model = long_enough[0], long_enough[0].model
    end = int(first.ages.argmax()) + 1
    along = model.answers_each_step(first.rows[end - model.memory : end], first.rows)
    if along and model.memory < (length := min(_TRIAL_STEPS, int(first.ages.max()) + 1)):
        model.answers_each_step(first.rows[end - length : end], first.rows)
    alike: dict[int, list[tuple[History, slice]]] = defaultdict(list)
    for history in histories:
        history.along = along
        for last in np.flatnonzero(history.is_warm & (np.diff(history.ages, append=0) != 1) & along).tolist():
            length = int(history.ages[last]) + 1
            alike[length.bit_length()].append((history, slice(last + 1 - length, last + 1)))
    for spells in alike.values():
        # A shorter spell repeats its last row, which cannot reach back into its answers.
        steps = np.arange(max(span.stop - span.start for _, span in spells))
        for part in batches(len(spells), len(steps), model.steps_a_call):
            series = np.stack(
                [history.rows[span].take(steps, 0, mode="clip") for history, span in spells[part]]
            )
            for (history, span), answers in zip(spells[part], model.run(series), strict=True):
                own = answers[: span.stop - span.start]
                history._known[span] = np.where(np.isfinite(own), own, np.nan)
