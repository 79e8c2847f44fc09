"""A port of sweep.qmd's sweep_cuts, with the usual mistake and without it."""

import numpy as np

MISS_COST = 4


def sweep_cuts(ph, obs, thr_at, side="left"):
    """Wrong: R's findInterval is searchsorted with side="right"."""
    passed = np.searchsorted(thr_at, ph, side=side)
    tp, fp = (
        np.bincount(passed[obs == label], minlength=len(thr_at) + 1)[:0:-1].cumsum()[::-1]
        for label in (1, 0)
    )
    return {"cut": thr_at, "tp": tp, "fp": fp, "cost": fp + MISS_COST * (obs.sum() - tp)}


def sweep_cuts_mended(ph, obs, thr_at):
    return sweep_cuts(ph, obs, thr_at, side="right")
