"""Embeddings with a planted shape, in `obsm["X_shape"]`, with cells in random order."""

import anndata as ad
import numpy as np
import pandas as pd

REP = {"use_rep": "X_shape"}


def wrap(points, **columns):
    order = np.random.default_rng(1).permutation(len(points))
    obs = pd.DataFrame(columns, index=[f"c{i}" for i in range(len(points))]).iloc[order]
    obsm = {"X_shape": np.asarray(points, np.float32)[order]}
    return ad.AnnData(np.ones((len(points), 2), np.float32), obs, obsm=obsm)


def blobs(sizes, dimensions=12):
    """Groups with a centre on an axis each, which no flat projection keeps all apart."""
    kinds = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(0).normal(size=(len(kinds), dimensions))
    return wrap(10 * np.eye(dimensions)[kinds] + noise, kind=kinds.astype(str))


def fork(n=600, island=0):
    """A trunk of length 1 from `c0` and two arms of length 1. An island lies beyond arm "a"."""
    rng = np.random.default_rng(0)
    arm, along = np.arange(n) % 3, rng.random(n)
    along[0] = 0
    points = np.zeros((n + island, 6))
    points[np.arange(n), arm] = np.where(arm == 0, along - 1, along)
    points[n:, 1] = 2.5
    points[1:] += rng.normal(0, 0.03, points[1:].shape)
    part = [*np.array(["trunk", "a", "b"])[arm], *["far"] * island]
    return wrap(points, part=part, time=[*(along + (arm > 0)), *[3.5] * island])
