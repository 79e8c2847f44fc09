"""The columns of a sample, as bridge/R/samples.R expects them."""

from typing import Any

from costcut.stats.samples.observations import Observations

type RInputs = dict[str, Any]


def build_sample_inputs(observations: Observations) -> RInputs:
    """Return the labels, weights, clusters, costs and row sizes."""
    return {
        "labels": observations.labels,
        "weights": observations.weights,
        "cluster_ids": observations.cluster_ids,
        "cost_fp": observations.cost_fp,
        "cost_fn": observations.cost_fn,
        "frequencies": observations.frequencies,
        "effective_sizes": observations.effective_sizes,
    }
