"""The study's published values. They are only displayed, and no computation depends on them."""

import json
from importlib.resources import files
from typing import NamedTuple


class PublishedComparison(NamedTuple):
    """A metric's computed and published values, formatted to the same precision."""

    name: str
    computed: str
    published: str


def compare_with_published(metrics: dict[str, float]) -> list[PublishedComparison]:
    """Pair each published value with its entry in `metrics`, rounded to the published decimals."""
    resource = files("costcut.tutorial").joinpath("published.json")
    comparisons = []
    for name, published in json.loads(resource.read_text("utf-8")).items():
        decimal_places = len(published.partition(".")[2])
        computed = f"{metrics[name]:.{decimal_places}f}"
        comparisons.append(PublishedComparison(name, computed, published))
    return comparisons
