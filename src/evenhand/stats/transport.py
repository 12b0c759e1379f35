"""The Wasserstein barycentre of some weighted distributions on a line, with ties kept together."""

from collections.abc import Sequence

import numpy as np

from evenhand.stats.estimates import Floats, divide


def barycentre_maps(scores: Sequence[Floats], weights: Sequence[Floats]) -> list[Floats]:
    """Where each group's distinct, rising scores go, given the positive weight of each.

    A score fills a range of ranks in its group. It goes to the mean, over that range, of the groups' quantile
    functions averaged by their weight. So every group's new mean is the overall mean.
    """
    ranks = [np.concatenate([[0.0], np.cumsum(weight) / weight.sum()]) for weight in weights]
    cuts = np.unique(np.concatenate(ranks))
    middles, widths = (cuts[:-1] + cuts[1:]) / 2, np.diff(cuts)
    holders = [np.minimum(np.searchsorted(rank[1:], middles), len(rank) - 2) for rank in ranks]
    shares = np.array([weight.sum() for weight in weights]) / sum(weight.sum() for weight in weights)
    quantile = np.sum([share * score[at] for share, score, at in zip(shares, scores, holders, strict=True)], axis=0)
    maps = []
    for score, rank, at in zip(scores, ranks, holders, strict=True):
        total, width = (np.bincount(at, values, len(score)) for values in (widths * quantile, widths))
        # A weight too small to move the cumulative sum has no range of its own, and takes the value at its rank.
        mapped = np.where(width > 0, divide(total, width), np.interp(rank[1:], middles, quantile))
        maps.append(np.maximum.accumulate(mapped))
    return maps
