"""The scikit-learn scorers."""

import pickle

import numpy as np
import pytest
from pytest import approx
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    TunedThresholdClassifierCV,
    cross_val_score,
    cross_validate,
)
from sklearn.tree import DecisionTreeClassifier

import costcut
from samples import simulate_predictions


def simulate_features_and_target():
    data = simulate_predictions(1000)
    log_odds = np.log(data[["p"]] / (1 - data[["p"]]))
    return log_odds, data.y


@pytest.mark.parametrize("labels", [(0, 1), ("good", "bad"), (2, 1), (1, 0), (0.0, 1.0)], ids=str)
def test_scorers_work_in_model_selection(labels):
    features, is_event = simulate_features_and_target()
    target = np.take(labels, is_event)
    event = labels[1]
    model = LogisticRegression().fit(features, target)
    probabilities = model.predict_proba(features)[:, list(model.classes_).index(event)]
    expected = costcut.analyse(is_event, probabilities, cost_ratio=4)
    expected_saving = expected.saving.estimate

    scorer = costcut.saving_scorer(4, event=event)
    assert scorer(model, features, target) == approx(expected_saving)
    net_benefit_scorer = costcut.net_benefit_scorer(4, event=event)
    assert net_benefit_scorer(model, features, target) == approx(expected.net_benefit)

    fold_savings = cross_val_score(model, features, target, scoring=scorer)
    assert fold_savings.mean() == approx(expected_saving, abs=0.05)

    tree = DecisionTreeClassifier(random_state=0)
    search = GridSearchCV(tree, {"max_depth": [None, 2]}, scoring=scorer).fit(features, target)
    assert search.best_params_ == {"max_depth": 2}

    tuned_model = TunedThresholdClassifierCV(model, scoring=scorer).fit(features, target)
    assert tuned_model.best_threshold_ == approx(0.2, abs=0.1)
    decision_scorer = costcut.saving_scorer(4, event=event, response_method="predict")
    assert decision_scorer(tuned_model, features, target) == approx(expected_saving, abs=0.05)


def test_scorer_requires_a_single_target_column():
    features, target = simulate_features_and_target()
    model = LogisticRegression().fit(features, target)
    scorer = costcut.saving_scorer(4)
    assert scorer(model, features, target.to_frame()) == scorer(model, features, target) > 0
    with pytest.raises(costcut.InputError, match="one column"):
        scorer(model, features, np.c_[target, target])


def test_scorer_rejects_decision_function():
    with pytest.raises(costcut.InputError, match="predict_proba"):
        costcut.saving_scorer(4, response_method="decision_function")


def test_scorer_for_the_first_class_does_not_share_cached_predictions():
    features, target = simulate_features_and_target()
    model = LogisticRegression().fit(features, target)
    scorers = {"saving": costcut.saving_scorer(0.25, event=0), "brier": "neg_brier_score"}
    for names in (["saving", "brier"], ["brier", "saving"]):
        ordered_scorers = {name: scorers[name] for name in names}
        scores = cross_validate(model, features, target, scoring=ordered_scorers)
        for name, scorer in scorers.items():
            expected = cross_val_score(model, features, target, scoring=scorer)
            assert scores[f"test_{name}"] == approx(expected)
    assert pickle.loads(pickle.dumps(scorers["saving"]))(model, features, target) > 0
