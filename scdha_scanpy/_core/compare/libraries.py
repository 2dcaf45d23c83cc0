"""Library sizes by the trimmed mean of M-values (TMM; Robinson and Oshlack 2010)."""

import numpy as np

_TRIM_RATIO, _TRIM_LEVEL = 0.3, 0.05  # from each end, as published
_COUNTED = 10  # expected counts in the smallest library, from which a log ratio is unbiased
_MIN_GENES = 100


def library_sizes(counts: np.ndarray) -> np.ndarray:
    """The effective size of each row of `counts`, which a few large changes do not move.

    Only genes that every library counts well take part. TMM skips zeros, so on rarer genes it
    would inflate small libraries, and a type that shrinks would seem to lose its genes.
    """
    totals = counts.sum(axis=1)
    expected = (counts / totals[:, None]).mean(axis=0) * totals.min()
    least = min(_COUNTED, np.sort(expected)[-_MIN_GENES:][0])
    counted = counts[:, expected >= least]
    sizes = counted.sum(axis=1).clip(1e-9)
    sizes *= tmm_factors(counted, sizes)
    return sizes * np.exp(np.log(totals / sizes).mean())


def tmm_factors(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Against the sample whose upper quartile is the most usual."""
    quartiles = np.quantile(counts, 0.75, axis=1) / totals
    reference = int(np.abs(quartiles - quartiles.mean()).argmin())
    logs = np.zeros(len(counts))
    for sample in range(len(counts)):
        pair, sizes = counts[[sample, reference]], totals[[sample, reference], None]
        pair = pair[:, (pair > 0).all(axis=0)]
        own, other = np.log(pair / sizes)
        kept = _inner(own - other, _TRIM_RATIO) & _inner(own + other, _TRIM_LEVEL)
        if kept.sum() > 1:
            precision = 1 / (1 / pair[:, kept] - 1 / sizes).sum(axis=0)
            logs[sample] = np.average((own - other)[kept], weights=precision)
    return np.exp(logs - logs.mean())


def _inner(values: np.ndarray, trim: float) -> np.ndarray:
    """What is left after trimming both ends by rank. Ties share their mean rank."""
    ordered, cut = np.sort(values), int(len(values) * trim)
    ranks = (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right") - 1) / 2
    return (ranks >= cut) & (ranks <= len(values) - 1 - cut)
