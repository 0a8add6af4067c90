"""The part of the year, or of the day, that a target covers. A model knows nothing of the rest."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..kernels.jit import Array

#: Cycles go by their number of slots. Every month has 31 slots for days, so that calendars agree.
MONTHS, DAYS, HOURS = 12, 12 * 31, 24
#: An off-season is at least this share of its cycle, and scattered gaps would seldom line up to make it.
_SHORTEST, _CHANCE = 1 / 30, 0.01


class Pause(NamedTuple):
    """Slots of a cycle in which the target is never known."""

    cycle: int
    start: int
    length: int


#: Empty for a target that runs all year and all day.
Season = tuple[Pause, ...]


@dataclass(frozen=True, eq=False)
class Clock:
    """Where each time lies in the record, in the year and in the day."""

    #: Each time's count of time steps since the first.
    steps: Array
    #: Each time's slot in each cycle. Empty where time is a plain number.
    slots: Mapping[int, Array]
    #: The time steps in each of the cycles that these times resolve.
    lengths: Mapping[int, float]
    steps_per_year: float | None = None

    def season_of(self, times: Array) -> Season:
        """The pauses that come back in every year, or day, between these sorted positions."""
        return tuple(pause for cycle in self.lengths for pause in self._pauses(cycle, times))

    def within(self, season: Season, times: Array) -> Array:
        """Which times are in season. Times that all lie in a pause were chosen on purpose, and stay."""
        keep = np.ones(len(times), bool)
        for cycle, start, length in season if self.slots else ():
            active = (self.slots[cycle][times] - start) % cycle >= length
            keep &= active | ~active.any()
        return keep

    def _pauses(self, cycle: int, times: Array) -> Iterator[Pause]:
        slots, steps, period = self.slots[cycle][times], self.steps[times], self.lengths[cycle]
        if not len(times) or steps[-1] - steps[0] < period:
            return
        seen, span = np.flatnonzero(np.bincount(slots)), steps[-1] - steps[0] + 1
        lengths = np.diff(seen, append=seen[0] + cycle) - 1
        # A year has one or two off-seasons. More, of like length, are a target that is sampled sparsely.
        third_longest = np.sort(lengths)[-3] if len(lengths) > 2 else 0
        for k in np.flatnonzero((lengths > 2 * third_longest) & (lengths >= _SHORTEST * cycle)):
            pause = Pause(cycle, int(seen[k] + 1) % cycle, int(lengths[k]))
            place, active = (slots - pause.start - pause.length) % cycle, cycle - pause.length
            flanks = place < max(1, active // 4), place >= active - max(1, active // 4)
            comes_back = all(np.ptp(steps[flank]) > period / 2 for flank in flanks)
            missed = span // period * period * pause.length / cycle
            gap_rate = (max(span - missed - len(times), 0) + 1) / (span - missed + 2)
            if comes_back and period * gap_rate**missed < _CHANCE:
                yield pause
