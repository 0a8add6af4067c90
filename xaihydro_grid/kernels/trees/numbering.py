"""From the thresholds of splits to codes. numpy sorts them between the two steps, as it does so fastest."""

import numpy as np

from ..jit import Array, kernel


@kernel
def group_thresholds(nodes: Array, threshold: Array, n_features: int) -> tuple[Array, Array, Array]:
    """The nodes whose ``high`` is not zero and their thresholds, by feature, and where each one starts."""
    places = np.empty(n_features + 2, np.int64)
    for feature in range(len(places)):
        places[feature] = 0
    for i in range(len(nodes)):
        places[nodes[i].feature + 2] += nodes[i].high != 0
    for feature in range(n_features):
        places[feature + 2] += places[feature + 1]
    splits, thresholds = np.empty(places[-1], np.int64), np.empty(places[-1])
    for i in range(len(nodes)):
        if nodes[i].high:
            place = places[nodes[i].feature + 1]
            splits[place], thresholds[place], places[nodes[i].feature + 1] = i, threshold[i], place + 1
    return splits, thresholds, places[:-1]


@kernel
def number_thresholds(
    nodes: Array, splits: Array, thresholds: Array, order: Array, starts: Array
) -> tuple[Array, Array]:
    """Set the splits' ``high``, given each feature's ``order``. Return the ``edges`` and ``starts``."""
    edges, new_starts = np.empty(len(thresholds)), np.empty(len(starts), np.int64)
    count = new_starts[0] = 0
    for feature in range(len(starts) - 1):
        last = np.nan
        for k in range(starts[feature], starts[feature + 1]):
            place = starts[feature] + order[k]
            count += thresholds[place] != last
            last = edges[count - 1] = thresholds[place]
            nodes[splits[place]].high = count - new_starts[feature]
        new_starts[feature + 1] = count
    return edges[:count], new_starts
