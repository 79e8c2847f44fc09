"""Simulated populations with known event probabilities, and samples drawn from them.

A table is a dictionary of columns:

================  =========================================================
true_probability  The event probability, which the analysis never sees
y, t              The outcome, and the follow-up time
z, x1 to x8       The informative predictor, and noise predictors
p, s, band        The model's probability, its score, and the sextile of z
old, today        The champion model's probability, and its decision
fp, fn            The costs of a false positive and a false negative
w, c, id          The sampling weight, the cluster and the subject
east, north       The coordinates
================  =========================================================
"""

import re
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, ndtr, ndtri
from scipy.stats import qmc

NOISE_COLUMNS = [f"x{number}" for number in range(1, 9)]
FORMULAS = {
    "formula": "y ~ z + x1 + x2",
    "10 coefficients": "y ~ z + " + " + ".join(NOISE_COLUMNS),
    "factor": "y ~ factor(band)",
}
INTRACLASS_CORRELATIONS = {"clusters": 0.2, "extreme clusters": 0.5}
LOG_AMOUNT_SCALES = {"row costs 1": 1.0, "row costs 2": 2.0}
SPATIAL_FEATURES = ("spread plots", "clumped plots")
# The horizon is 1.
CENSORING_HAZARDS = {
    "censored": lambda table, is_positive: 0.7,
    "heavily censored": lambda table, is_positive: 2.1,
    "censored by side": lambda table, is_positive: np.where(is_positive, 1.5, 0.3),
    "censored by score": lambda table, is_positive: 0.7 * np.exp(0.7 * table["z"]),
    "competing": lambda table, is_positive: 0.7,
}
BASELINE_OPTIONS = {
    "today's rule": {"baseline": "today"},
    "champion": {"baseline": "old", "prob": ["p", "old"]},
}

# The standard deviation of the model's logit, which gives an AUC of 0.8.
_LOGIT_SCALE = 1.35
_LOG2_POPULATION_SIZE = 17
# Each row has this many standard normal covariates. A sampled row has one more, for its outcome.
_COVARIATE_COUNT = 12
_PREDICTOR_INDEX = 0
_OUTCOME_INDEX = _COVARIATE_COUNT
_QUADRATURE_NODE_COUNT = 60
_BAND_COUNT = 6
_CLUSTER_COUNT = 50
_SPATIAL_CLUSTER_COUNT = 40
_SPATIAL_VARIANCE_FRACTION = 0.2
_FOURIER_FEATURE_COUNT = 60
_RESAMPLE_COUNT = 5
_MAX_JOIN_MATCH_COUNT = 7
_COMPETING_EVENT_STATUS = 2


@dataclass(frozen=True)
class SimulationSetting:
    """A simulation design with one combination of parameters."""

    design: str
    """Features joined by " + ". docs/methods.md defines them."""
    row_count: int
    cost_ratio: float
    prevalence: float
    calibration_slope: float
    """1 for a calibrated model, and 0 for an uninformative one."""
    has_plateau: bool = False
    """Whether the true probability is capped at the threshold: the least favorable null case."""

    @property
    def identifier(self):
        """The text that seeds the replicates. Any change to it changes the published rates."""
        return (
            f"World(design={self.design!r}, rows={self.row_count}, ratio={self.cost_ratio}, "
            f"prevalence={self.prevalence}, slope={self.calibration_slope}, "
            f"plateau={self.has_plateau})"
        )

    @property
    def threshold(self):
        """The probability threshold that `cost_ratio` implies."""
        return 1 / (1 + self.cost_ratio)

    def find_feature(self, *features):
        """Return the first of `features` that the design has, or None."""
        design_features = self.design.split(" + ")
        return next((feature for feature in features if feature in design_features), None)

    def has_feature(self, *features):
        """Return whether the design has any of `features`."""
        return self.find_feature(*features) is not None

    @cached_property
    def population(self):
        """A quasi-random table without outcomes, whose means approximate expected values."""
        return self._build_columns(_generate_sobol_normals())

    @cached_property
    def options(self):
        """The keyword arguments of `costcut.analyse` for this design."""
        if self.has_feature("score", "skewed score", "points"):
            options = {"outcome": "y", "score": "s"}
        elif formula_feature := self.find_feature(*FORMULAS):
            options = {"formula": FORMULAS[formula_feature]}
        else:
            options = {"outcome": "y", "prob": "p"}

        if "fn" in self.population:
            options |= {"cost_fp": "fp" if "fp" in self.population else 1, "cost_fn": "fn"}
        else:
            options["cost_ratio"] = self.cost_ratio
        if self.has_feature("prevalence"):
            options["prevalence"] = float(self.population["true_probability"].mean())
        if baseline_feature := self.find_feature(*BASELINE_OPTIONS):
            options |= BASELINE_OPTIONS[baseline_feature]
        if self.has_feature(*CENSORING_HAZARDS):
            options |= {"time": "t", "horizon": 1}
        if self.has_feature("competing"):
            options["competing"] = _COMPETING_EVENT_STATUS
        if self.has_feature("model cost"):
            options["model_cost"] = GroundTruth(self).model_cost
        if self.has_feature("weights"):
            options["weight"] = "w"
        if self.has_feature(*SPATIAL_FEATURES):
            options["coords"] = "east,north"
        if self.has_feature(*INTRACLASS_CORRELATIONS):
            options["cluster"] = "c"
        return options

    def draw_table(self, rng):
        """Draw a sample, with only the columns that the analysis is meant to see."""
        table = self._sample_rows(rng)
        table = self._mask_outcomes(table, rng)
        table = self._repeat_rows(table, rng)
        table = self._censor_outcomes(table, rng)

        visible_columns = {"y", "id", "east", "north"}
        visible_columns.update(value for value in self.options.values() if isinstance(value, str))
        visible_columns.update(re.findall(r"\w+", self.options.get("formula", "")))
        if self.has_feature("champion"):
            visible_columns.add("p")
        return {name: table[name] for name in sorted(visible_columns & table.keys())}

    @cached_property
    def _intercepts(self):
        """The intercepts of the model's logit and of the true logit that give `prevalence`."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_NODE_COUNT)

        def compute_prevalence_error(intercept, slope):
            probabilities = expit(intercept + slope * _LOGIT_SCALE * nodes)
            return np.average(probabilities, weights=weights) - self.prevalence

        return [
            brentq(compute_prevalence_error, -20, 20, args=(slope,))
            for slope in (1, self.calibration_slope)
        ]

    def _build_columns(self, normals):
        """Transform standard normal covariates, of shape (covariates, rows), to a table."""
        predictor, log_amount, cost_noise, sentinel_noise, *noise_predictors = normals
        model_intercept, true_intercept = self._intercepts
        amount_effect = 0.8 * log_amount if self.has_feature("risky amounts") else 0
        true_probability = expit(
            true_intercept + self.calibration_slope * _LOGIT_SCALE * predictor + amount_effect
        )
        if self.has_plateau:
            true_probability = np.minimum(true_probability, self.threshold)

        table = {"true_probability": true_probability, "z": predictor}
        table["p"] = expit(model_intercept + _LOGIT_SCALE * predictor + amount_effect)
        if self.has_feature(*BASELINE_OPTIONS):
            # The two models are equally accurate, and their errors are independent.
            for name, noise in zip(("p", "old"), noise_predictors[:2], strict=True):
                table[name] = expit(model_intercept + _LOGIT_SCALE * (predictor + noise / 2) / 1.25)
            table["today"] = (table["old"] >= self.threshold).astype(int)

        table["band"] = np.floor(ndtr(predictor) * _BAND_COUNT)
        if self.has_feature("points"):
            table["s"] = table["band"]
        elif self.has_feature("skewed score"):
            sentinel_masks = [sentinel_noise < -2, sentinel_noise > 2.6]
            table["s"] = np.select(sentinel_masks, [-999, 999_999], np.exp(2 * predictor))
        else:
            table["s"] = np.log(table["p"])

        if cost_feature := self.find_feature(*LOG_AMOUNT_SCALES):
            amount = np.exp(LOG_AMOUNT_SCALES[cost_feature] * log_amount)
            table["fp"] = amount * np.exp(0.3 * cost_noise)
            table["fn"] = amount * self.cost_ratio
        elif self.has_feature("amounts", "risky amounts"):
            table["fn"] = self.cost_ratio * np.exp(log_amount)
        return table | dict(zip(NOISE_COLUMNS, noise_predictors, strict=True))

    def _draw_rows(self, rng, row_count):
        """Draw rows with outcomes, correlated within clusters or in space if the design says so."""
        cluster_size = max(self.row_count // _CLUSTER_COUNT, 2)
        cluster_ids = np.arange(row_count) // cluster_size
        normals = rng.normal(size=(_COVARIATE_COUNT + 1, row_count))
        if cluster_feature := self.find_feature(*INTRACLASS_CORRELATIONS):
            cluster_effects = rng.normal(size=(2, cluster_ids[-1] + 1))[:, cluster_ids]
            _mix_random_effects(normals, cluster_effects, INTRACLASS_CORRELATIONS[cluster_feature])

        table = {}
        if self.has_feature(*SPATIAL_FEATURES):
            coordinates = rng.random((row_count, 2))
            if self.has_feature("clumped plots"):
                centers = coordinates[rng.integers(_SPATIAL_CLUSTER_COUNT, size=row_count)]
                coordinates = centers + rng.normal(0, 0.01, (row_count, 2))
            spatial_effects = _draw_random_fields(coordinates, rng)
            _mix_random_effects(normals, spatial_effects, _SPATIAL_VARIANCE_FRACTION)
            table = {"east": coordinates[:, 0], "north": coordinates[:, 1]}

        table |= self._build_columns(normals[:_COVARIATE_COUNT])
        is_event = ndtr(normals[_OUTCOME_INDEX]) < table["true_probability"]
        return table | {"y": is_event.astype(float), "c": cluster_ids}

    def _sample_rows(self, rng):
        """Draw a simple random sample, a case-control sample or a weighted sample."""
        if self.has_feature("prevalence"):
            # Half of the case-control sample is events.
            pool = self._draw_rows(rng, int(self.row_count / 2 / self.prevalence))
            class_size = self.row_count // 2
            class_indices = [np.flatnonzero(pool["y"] == label)[:class_size] for label in (0, 1)]
            return _take_rows(pool, np.concatenate(class_indices))
        if self.has_feature("weights"):
            # High scores and events are oversampled.
            pool_size = 5 * self.row_count
            pool = self._draw_rows(rng, pool_size)
            inclusion_probability = 0.2 + 0.4 * (pool["p"] > self.prevalence) + 0.4 * pool["y"]
            inclusion_probability *= rng.uniform(0.5, 1, pool_size)
            row_indices = np.flatnonzero(rng.random(pool_size) < inclusion_probability)
            pool["w"] = 1 / inclusion_probability
            return _take_rows(pool, row_indices[: self.row_count])
        return self._draw_rows(rng, self.row_count)

    def _mask_outcomes(self, table, rng):
        """Remove the outcomes, or the entire rows, that the design does not observe."""
        is_positive = table["p"] >= self.threshold
        if self.has_feature("only rows acted on"):
            return _take_rows(table, np.flatnonzero(is_positive))
        is_event = table["y"] == 1
        labeling_probabilities = {
            "missing by score": expit(1.5 * table["z"]),
            "known where acted": is_positive,
            "known where skipped": ~is_positive,
            "audit": np.where(is_positive, 1, 0.1),
            "non-events late": np.where(is_event, 1, 0.2),
            "events late": np.where(is_event, 0.4, 1),
        }
        feature = self.find_feature(*labeling_probabilities)
        is_labeled = rng.random(len(is_event)) < labeling_probabilities.get(feature, 1)
        return table | {"y": np.where(is_labeled, table["y"], np.nan)}

    def _repeat_rows(self, table, rng):
        """Repeat subjects, as concatenated resamples or a one-to-many join would."""
        row_count = len(table["y"])
        row_indices = np.arange(row_count)
        if self.has_feature("resamples"):
            table = table | {"id": rng.permutation(row_count)}
            table = _take_rows(table, np.tile(row_indices, _RESAMPLE_COUNT))
            logit_noise = rng.normal(0, 0.05, _RESAMPLE_COUNT * row_count)
            odds = table["p"] / (1 - table["p"]) * np.exp(logit_noise)
            return table | {"p": odds / (1 + odds)}
        if self.has_feature("join", "join on events"):
            # The joined table has no identifier column.
            duplicate_counts = rng.integers(_MAX_JOIN_MATCH_COUNT, size=row_count)
            if not self.has_feature("join"):
                duplicate_counts[table["y"] != 1] = 0
            return _take_rows(table, np.repeat(row_indices, 1 + duplicate_counts))
        return table

    def _censor_outcomes(self, table, rng):
        """Add follow-up times. In "competing", a third of the non-events have a competing event."""
        feature = self.find_feature(*CENSORING_HAZARDS)
        if feature is None:
            return table
        row_count = len(table["y"])
        competing_probability = 1 / 3 if feature == "competing" else 0
        is_competing = (table["y"] == 0) & (rng.random(row_count) < competing_probability)
        status = np.where(is_competing, _COMPETING_EVENT_STATUS, table["y"])
        end_times = np.where(status > 0, rng.random(row_count), 1.5)
        hazard = CENSORING_HAZARDS[feature](table, table["p"] >= self.threshold)
        censoring_times = rng.exponential(size=row_count) / hazard
        return table | {
            "y": status * (end_times <= censoring_times),
            "t": np.minimum(end_times, censoring_times),
        }


class GroundTruth:
    """The expected costs and savings, per row, in the population of a setting."""

    def __init__(self, setting):
        self.population = setting.population
        self.has_row_costs = "fn" in self.population
        self.cost_fp = self.population.get("fp", 1.0)
        self.cost_fn = self.population.get("fn", float(setting.cost_ratio))

        probabilities = self.population["true_probability"]
        expected_fn_costs = probabilities * self.cost_fn
        self._action_gains = expected_fn_costs - (1 - probabilities) * self.cost_fp
        self._reference_gain = self._compute_reference_gain()
        self.reference_cost = expected_fn_costs.mean() - self._reference_gain

        self.model_cost = 0.0
        if setting.has_feature("model cost"):
            # The least favorable case: the model costs as much as it saves.
            gross_saving = self.compute_saving(self.population["p"] >= setting.threshold)
            self.model_cost = max(gross_saving, 0.01 * self.reference_cost)

        if setting.has_feature("points"):
            # A points score cannot distinguish the rows of one band.
            bands = self.population["band"].astype(int)
            probabilities = (np.bincount(bands, probabilities) / np.bincount(bands))[bands]
        optimal_decisions = probabilities * self.cost_fn > (1 - probabilities) * self.cost_fp
        self.saving_upper_bound = self.compute_saving(optimal_decisions)

    def compute_scores(self, predictions):
        """Return the population's scores under the model that made `predictions`."""
        if predictions.formula is None:
            return self.population["p" if predictions.kind == "prob" else "s"]
        logits = np.zeros(len(self._action_gains))
        for term, coefficient in predictions.formula.coefficients.items():
            if term.startswith("factor"):
                values = self.population["band"] == int(term[-1])
            else:
                values = self.population.get(term, 1)  # the intercept has no column
            logits += (coefficient or 0) * values
        return expit(logits)

    def compute_decisions(self, rule, scores):
        """Apply `rule` to the population's `scores` and costs."""
        return rule.compute_decisions(scores, self.cost_fp, self.cost_fn)

    def compute_saving(self, decisions):
        """Return the saving of `decisions` over the cheapest policy that needs no model."""
        mean_gain = self._action_gains @ decisions / len(decisions)
        return mean_gain - self._reference_gain - self.model_cost

    def compute_subset_saving(self, row_mask, decisions, reference_policy):
        """Return the saving in `row_mask` over "all", "none", or else the cheaper of the two."""
        gains = self._action_gains[row_mask]
        reference_gains = {"all": gains.mean(), "none": 0}
        reference_gain = reference_gains.get(reference_policy, max(reference_gains.values()))
        return gains @ decisions[row_mask] / len(gains) - reference_gain - self.model_cost

    def _compute_reference_gain(self):
        """Return the gain over treat none of the cheapest policy that needs no model."""
        if self.has_row_costs:
            # The cost-only policy acts on the rows with the lowest thresholds.
            order = np.argsort(self.cost_fp / self.cost_fn)
            total_gain = np.cumsum(self._action_gains[order]).max()
        else:
            total_gain = self._action_gains.sum()
        return max(total_gain, 0) / len(self._action_gains)


@cache
def _generate_sobol_normals():
    """Return quasi-random standard normals of shape (covariates, rows)."""
    return ndtri(qmc.Sobol(_COVARIATE_COUNT, seed=0).random_base2(_LOG2_POPULATION_SIZE)).T


def _mix_random_effects(normals, effects, variance_fraction):
    """Mix `effects` into the predictor and the latent outcome, in place, keeping unit variance."""
    indices = [_PREDICTOR_INDEX, _OUTCOME_INDEX]
    residuals = normals[indices] * (1 - variance_fraction) ** 0.5
    normals[indices] = residuals + effects * variance_fraction**0.5


def _draw_random_fields(coordinates, rng):
    """Draw two standard Gaussian random fields, whose range is a tenth of the region's width."""
    frequencies = rng.normal(0, 25, (2, 2, _FOURIER_FEATURE_COUNT)).astype(np.float32)
    phases = coordinates.astype(np.float32) @ frequencies
    amplitudes = rng.normal(size=(2, 2, _FOURIER_FEATURE_COUNT, 1)) / _FOURIER_FEATURE_COUNT**0.5
    return (np.cos(phases) @ amplitudes[0] + np.sin(phases) @ amplitudes[1])[..., 0]


def _take_rows(table, row_indices):
    return {name: column[row_indices] for name, column in table.items()}
