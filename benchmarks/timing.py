"""The clock."""

import time

#: Anything that takes less than this is run three times, and keeps its best time.
QUICK_SECONDS = 5


def timed(function, *arguments, **options):
    start = time.perf_counter()
    answer = function(*arguments, **options)
    return time.perf_counter() - start, answer


def best_time(function):
    seconds, answer = timed(function)
    again = [timed(function)[0] for _ in range(2 * (seconds < QUICK_SECONDS))]
    return min([seconds, *again]), answer
