"""What a leaf gives one explained row, from its partners in the background, counted 64 to a word.

The background is sorted by the number of conditions that a row fails, and each number starts a new word, so
all the rows of a word have the same Shapley weight. Weights are whole numbers, so sums are exact in any
order. `pairs` says what lists are.
"""

from typing import NamedTuple

import numpy as np

from ..intrinsics import count_bits
from ..jit import Array, inner_kernel, int64
from ..pointers import after, aligned, pointer
from ..vectors import WIDTH, count_lane_bits, gather, lane_sum, load, spread, store


class Partners(NamedTuple):
    #: As (b + 1, a + 1): the Shapley weights of `pairs`, in multiples of ``unit``.
    weights: Array
    n_weights: int
    unit: float
    most_words: int
    #: For each number of failures: its first word, and its next free place.
    first: Array
    free: Array
    #: As (word of a line, place): the sorted rows' failures.
    ordered: Array
    #: As (condition, word): the rows that fail it.
    failing: Array
    #: Over words: the number of each row's failures, and the places that hold a row.
    n_failed: Array
    present: Array
    #: Over words: the present row's partners, and what each of their failed conditions gains.
    partners: Array
    gain: Array
    #: The conditions that the present row fails, and then those that it meets.
    slots: Array

    @classmethod
    def of(cls, weights: Array, n_background: int, max_width: int) -> "Partners":
        unit = 2.0 ** (n_background.bit_length() - 62)
        n_words = (n_background // 64 + max_width + 2 * WIDTH) & -WIDTH
        first, free = np.empty((2, max_width + 2), np.int64)
        n_failed, present, partners, gain = aligned(4 * n_words, np.int64).reshape(4, -1)
        return cls(
            weights=np.rint(weights / unit).astype(np.int64),
            n_weights=len(weights),
            unit=unit,
            most_words=n_words,
            first=first,
            free=free,
            ordered=np.empty((1 + max_width // 64) * 64 * n_words, np.int64),
            failing=aligned(max_width * n_words, np.int64),
            n_failed=n_failed,
            present=present,
            partners=partners,
            gain=gain,
            slots=np.empty(2 * max_width, np.int64),
        )


@inner_kernel
def fails(rows: Array, k: int, slot: int) -> int:
    return rows[k, 1 + slot // 64] >> (slot % 64) & 1


@inner_kernel
def _count_failures(rows: Array, k: int) -> int:
    count = 0
    for w in range(1, rows.shape[1]):
        count += count_bits(rows[k, w])
    return count


@inner_kernel
def sort_background(background: Array, width: int, sets: Partners) -> None:
    """Fill the sets from a leaf's list of background rows."""
    for a in range(width + 1):
        sets.free[a] = 0
    for m in range(len(background)):
        sets.free[_count_failures(background, m)] += 1
    n_words = sets.first[0] = 0
    for a in range(width + 1):
        count, sets.free[a] = sets.free[a], 64 * n_words
        for start in range(0, count, 64):
            sets.n_failed[n_words], sets.present[n_words] = a, ~(-2 << min(count - start - 1, 63))
            n_words += 1
        sets.first[a + 1] = n_words
    store(sets.present, n_words, spread(int64(0)))
    store(sets.n_failed, n_words, spread(int64(0)))
    for m in range(len(background)):
        a = _count_failures(background, m)
        for w in range(background.shape[1] - 1):
            sets.ordered[w * 64 * sets.most_words + sets.free[a]] = background[m, w + 1]
        sets.free[a] += 1
    for slot in range(width):
        for word in range(n_words):
            own, bits = after(sets.ordered, 64 * (slot // 64 * sets.most_words + word)), 0
            for k in range(count_bits(sets.present[word])):
                bits |= (own[k] >> (slot & 63) & 1) << k
            sets.failing[slot * sets.most_words + word] = bits


@inner_kernel
def against_background(rows: Array, k: int, focus: int, sets: Partners, shares: Array) -> None:
    """Fill each condition's share of the leaf, summed over the background, for line ``k`` of ``rows``."""
    width, n_failed, n_met = len(shares), 0, 0
    failed, met = sets.slots, after(sets.slots, width)
    for slot in range(width):
        failed[n_failed] = met[n_met] = slot
        n_failed += fails(rows, k, slot)
        n_met = slot + 1 - n_failed
    # The focus is no player. It makes a difference only where just one of a pair fails it.
    fails_focus = fails(rows, k, focus) if focus >= 0 else 0
    meets_focus, unit = int64(focus >= 0) - fails_focus, sets.unit
    if focus >= 0:
        unit *= 0.5 - fails_focus
    weights = after(sets.weights, (n_failed - fails_focus) * sets.n_weights + 1 - meets_focus)
    n_words, loss = sets.first[n_met + 1], spread(int64(0))  # no partner fails more
    for word in range(0, n_words, WIDTH):
        partners = load(sets.present, word)
        for n in range(n_failed):
            partners &= ~load(sets.failing, failed[n] * sets.most_words + word)
        if meets_focus:
            partners &= load(sets.failing, focus * sets.most_words + word)
        loss += count_lane_bits(partners) * gather(weights, sets.n_failed, word)
        store(sets.partners, word, partners)
        store(sets.gain, word, gather(after(weights, sets.n_weights - 1), sets.n_failed, word))
    for n in range(n_failed):
        pointer(shares)[failed[n]] = -lane_sum(loss) * unit
    for n in range(n_met):
        failing, gain = after(sets.failing, met[n] * sets.most_words), spread(int64(0))
        for word in range(0, n_words, WIDTH):
            gain += count_lane_bits(load(sets.partners, word) & load(failing, word)) * load(sets.gain, word)
        pointer(shares)[met[n]] = lane_sum(gain) * unit
