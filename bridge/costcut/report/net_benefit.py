"""The data of a decision curve (Vickers and Elkin, 2006), for one group or pooled."""

from dataclasses import astuple, dataclass

import numpy as np

from costcut.schema.analysis import ModelResult
from costcut.stats.arrays import FloatArray


@dataclass(frozen=True)
class NetBenefitCurve:
    """The net benefit per row of each policy, at each of the cost ratios in `ratios`."""

    model_name: str
    ratios: FloatArray
    estimate: FloatArray
    """The net benefit of the model. `low` and `high` are its 95% confidence limits."""
    low: FloatArray
    high: FloatArray
    treat_all: FloatArray
    baseline: FloatArray | None
    recalibrated: FloatArray | None

    @classmethod
    def from_result(cls, result: ModelResult) -> NetBenefitCurve:
        """Collect the net benefits of `result`."""
        ratio_results = result.by_ratio
        points = [
            (item.ratio, *astuple(item.net_benefit), item.net_benefit_all) for item in ratio_results
        ]
        ratios, estimate, low, high, treat_all = np.array(points).T
        baseline = None
        if result.versus_baseline:
            relative_savings = [
                1 - item.get_policy_performance("baseline")[1] / item.cost_none
                for item in ratio_results
            ]
            baseline = result.prevalence * np.array(relative_savings)
        recalibrated = None
        if any(item.adjusted for item in ratio_results):
            recalibrated = np.array(
                [item.net_benefit_recalibrated for item in ratio_results], float
            )
        return cls(result.model, ratios, estimate, low, high, treat_all, baseline, recalibrated)

    @classmethod
    def from_group_curves(
        cls, curves: list[NetBenefitCurve], weights: list[float], common_ratios: FloatArray
    ) -> NetBenefitCurve:
        """Average the groups' `curves` at `common_ratios`. The confidence band has zero width."""
        masks = [np.isin(curve.ratios, common_ratios) for curve in curves]

        def compute_mean(values_by_group: list[FloatArray]) -> FloatArray:
            aligned = [values[mask] for values, mask in zip(values_by_group, masks, strict=True)]
            return np.asarray(np.average(aligned, axis=0, weights=weights))

        baselines = [curve.baseline for curve in curves if curve.baseline is not None]
        estimate = compute_mean([curve.estimate for curve in curves])
        return cls(
            model_name=curves[0].model_name,
            ratios=common_ratios,
            estimate=estimate,
            low=estimate,
            high=estimate,
            treat_all=compute_mean([curve.treat_all for curve in curves]),
            baseline=compute_mean(baselines) if len(baselines) == len(curves) else None,
            recalibrated=None,
        )
