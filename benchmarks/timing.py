"""One race between Evenhand and a peer, run side by side."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Race:
    """`agree` takes both answers and raises if they differ. `target` is the least ratio of their time to ours."""

    job: str
    peer: str
    ours: Callable
    theirs: Callable
    agree: Callable
    target: float
    repeats: int = 5
    shares: tuple[float, float] = (1, 1)
    """The part of each side's time that one job takes, where a side does many at once."""
    clock: Callable = time.perf_counter

    def run(self):
        """The best time of each side, taken in turns so that both meet the same machine."""
        best, answers = [float("inf")] * 2, [None, None]
        for _ in range(self.repeats):
            for side, job in enumerate((self.ours, self.theirs)):
                start = self.clock()
                answers[side] = job()
                best[side] = min(best[side], self.clock() - start)
        self.agree(*answers)
        return [seconds * share for seconds, share in zip(best, self.shares, strict=True)]
