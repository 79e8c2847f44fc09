"""Saved R models against R's own predictions, and published formulas given as offsets."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import costcut

# The event is the first level, the levels are not in alphabetical order, and `grade` is a factor
# with numeric labels.
SETUP_SCRIPT = """
set.seed(3)
row_count <- 700
loans <- data.frame(
  loan.size = round(rlnorm(row_count, 3, 0.5), 2),
  age = round(runif(row_count, 20, 70)),
  region = factor(sample(c("west", "east", "North"), row_count, TRUE), c("west", "North", "east")),
  grade = factor(sample(1:3, row_count, TRUE)),
  owner = runif(row_count) < 0.4
)
logits <- with(
  loans, -6 + 1.3 * log(loan.size) + 0.02 * age + (region == "east") - owner + (grade == 3)
)
loans$status <- factor(ifelse(runif(row_count) < plogis(logits), "bad", "good"))
loans$y <- as.integer(loans$status == "bad")
train_indices <- sort(sample(row_count, 400))
train <- loans[train_indices, ]
test <- loans[-train_indices, ]
predictors <- c("loan.size", "age", "region", "grade", "owner")
full_formula <- reformulate(predictors, "status")

save_csv <- function(frame, path) {
  names(frame)[1] <- "loan size"
  write.csv(frame, path, row.names = FALSE)
}
save_csv(test, "test.csv")
save_csv(loans, "all.csv")
save_csv(train, "train.csv")

save_model <- function(name, fit, predict_event = NULL) {
  saveRDS(fit, paste0(name, ".rds"))
  if (!is.null(predict_event)) writeBin(as.double(predict_event(fit)), paste0(name, ".bin"))
}
predict_response <- function(fit) predict(fit, test, type = "response")
predict_complement <- function(fit) 1 - predict_response(fit)
predict_forest <- function(fit) predict(fit, test, type = "prob")[, "bad"]
predict_ranger <- function(fit) predict(fit, test)$predictions[, "bad"]
"""
SYSTEM_R_SCRIPT = """
probit_formula <- status ~ log(loan.size) + splines::ns(age, 2) + region + grade + owner
save_model("glm", glm(probit_formula, binomial("probit"), train), predict_complement)
save_model("negated", glm(I(y == 0) ~ loan.size + region, binomial, train), predict_complement)
save_model(
  "gam",
  mgcv::gam(y ~ s(loan.size) + region + grade, data = train, family = binomial),
  predict_response
)
save_model("forest", randomForest::randomForest(full_formula, train, ntree = 150), predict_forest)
save_model(
  "forest_xy",
  randomForest::randomForest(train[predictors], train$status, ntree = 150),
  predict_forest
)
save_model(
  "ranger",
  ranger::ranger(full_formula, train, probability = TRUE, respect.unordered.factors = "order"),
  predict_ranger
)
events_first <- train[order(-train$y), ]
save_model(
  "ranger_01",
  ranger::ranger(y ~ loan.size + age, events_first, probability = TRUE),
  function(fit) {
    predictions <- predict(fit, test)$predictions
    predictions[, which.min(colMeans(predictions))]
  }
)
save_model(
  "gbm",
  gbm::gbm(y ~ log(loan.size) + age + region + grade, "bernoulli", train, n.trees = 60),
  function(fit) predict(fit, test, 60, type = "response")
)
suppressMessages(library(rms))
save_model(
  "lrm",
  lrm(y ~ rcs(loan.size, 3) + region + grade + age, train),
  function(fit) predict(fit, test, type = "fitted")
)
save_model(
  "caret",
  caret::train(full_formula, train, "glm", trControl = caret::trainControl("none")),
  function(fit) predict(fit, test, type = "prob")$bad
)
save_model("lm", lm(age ~ loan.size, train))
save_model("poisson", glm(age ~ y, poisson, train))
save_model("ranger_classes", ranger::ranger(full_formula, train))
"""
CURRENT_R_SCRIPT = """
suppressMessages(library(workflows))
suppressMessages(library(parsnip))
suppressMessages(library(recipes))
predict_tidy <- function(fit) predict(fit, test, type = "prob")$.pred_bad
steps <- recipe(full_formula, train) |>
  step_impute_mean(age) |>
  step_log(loan.size) |>
  step_dummy(all_nominal_predictors())
save_model("workflow", fit(workflow(steps, logistic_reg()), train), predict_tidy)
save_model("parsnip", fit(rand_forest("classification"), full_formula, train), predict_tidy)
save_model("ranger", ranger::ranger(full_formula, train, probability = TRUE), predict_ranger)
"""
EDGE_CASE_SCRIPT = """
save_model("no_data", gbm::gbm(y ~ loan.size + age, "bernoulli", train, keep.data = FALSE))
save_model("plain", glm(y ~ loan.size + age, binomial, train))
save_model("centred", glm(y ~ I(age - mean(age)) + loan.size, binomial, train))
save_model("offset", gbm::gbm(y ~ age + region + offset(log(loan.size)), "bernoulli", train))

train$y <- rbinom(400, 1, c(0.8, 0.2, 0.3)[train$region])
save_csv(train[400:1, ], "regional.csv")
save_model("regional", ranger::ranger(y ~ region + age, train, probability = TRUE))

loans$region <- c("", "NA", "EU")[loans$region]
loans$grade <- factor(10 * as.integer(loans$grade))
train <- loans[train_indices, ]
test <- loans[-train_indices, ]
save_csv(test, "test.csv")
save_model("labels", glm(y ~ region + as.numeric(grade) + age, binomial, train), predict_response)
save_model(
  "codes",
  ranger::ranger(status ~ grade + loan.size, train, probability = TRUE),
  predict_ranger
)
"""
MODEL_NAMES = [
    "glm",
    "negated",
    "gam",
    "forest",
    "forest_xy",
    "ranger",
    "ranger_01",
    "gbm",
    "lrm",
    "caret",
]
# These store neither their training rows nor the row names.
MODELS_WITHOUT_TRAINING_ROWS = ("ranger", "ranger_01", "forest_xy")
STATUS_ARGUMENTS = ("--outcome", "status", "--event", "bad")
PUBLISHED_OFFSETS = 'offset(-5 + 0.06 * age - 0.5 * (sex == "F")) + offset(0.9 * smoker)'


def fit_models(script, directory=None):
    command = ["Rscript", "-"]
    subprocess.run(command, input=SETUP_SCRIPT + script, text=True, cwd=directory, check=True)


@pytest.fixture(scope="module")
def model_directory(requires_r, tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    fit_models(SYSTEM_R_SCRIPT, directory)
    return directory


def analyse_model(cli, data_path, model_path, *options):
    return cli("analyse", data_path, "--r-model", model_path, "--cost-ratio", 4, *options)


def read_r_predictions(directory, name):
    return np.frombuffer((directory / f"{name}.bin").read_bytes())


def assert_matches_r_predictions(cli, directory, name):
    probabilities = read_r_predictions(directory, name)
    decisions = probabilities >= 0.2 - 1e-12
    data_path = directory / "test.csv"
    labels = pd.read_csv(data_path).y == 1
    run = analyse_model(cli, data_path, directory / f"{name}.rds", *STATUS_ARGUMENTS, "--json")
    result = run.result
    assert result["model"] == name
    assert result["n"] == 300
    assert result["counts"]["tp"] == (decisions & labels).sum()
    assert result["counts"]["fp"] == (decisions & ~labels).sum()
    mean_probability = result["calibration"]["mean_probability"]
    assert mean_probability == pytest.approx(probabilities.mean(), rel=1e-9)
    assert "in_sample" not in [note["code"] for note in result["notes"]]


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_matches_r_predictions_and_detects_training_rows(cli, model_directory, name):
    assert_matches_r_predictions(cli, model_directory, name)
    data_path = model_directory / "all.csv"
    model_path = model_directory / f"{name}.rds"
    result = analyse_model(cli, data_path, model_path, *STATUS_ARGUMENTS, "--json").result
    if name in MODELS_WITHOUT_TRAINING_ROWS:
        assert result["verdict"] == "inconclusive"
    else:
        # A few test rows are identical to training rows.
        assert 400 <= result["left_out"]["training"] <= 403


def test_tidymodels_and_ranger_on_current_r(cli, current_r):
    fit_models(CURRENT_R_SCRIPT)
    for name in ("workflow", "parsnip", "ranger"):
        assert_matches_r_predictions(cli, Path(), name)
    data = pd.read_csv("all.csv")
    data.loc[:2, "age"] = None
    data.loc[3, "loan size"] = None
    data.to_csv("missing.csv", index=False)
    result = analyse_model(cli, "missing.csv", "workflow.rds", *STATUS_ARGUMENTS, "--json").result
    assert result["left_out"]["no_value"] == 1  # The recipe imputes the ages.
    assert result["left_out"]["training"] >= 396


@pytest.mark.parametrize("name", ["glm", "ranger"])
def test_verdict_is_inconclusive_on_training_rows(cli, model_directory, name):
    model_path = model_directory / f"{name}.rds"
    run = analyse_model(cli, model_directory / "train.csv", model_path, *STATUS_ARGUMENTS)
    assert "cannot show" in run.out
    assert f"{name}.rds was fitted on these rows" in run.out


def test_report_and_apply_with_saved_model(cli, model_directory, read_pdf_pages):
    data_path = model_directory / "test.csv"
    shutil.copy(model_directory / "gam.rds", "gam.rds")
    run = cli("report", data_path, "--r-model", "gam.rds", "--cost-ratio", 4, "--out", "out")
    assert run.code == 0
    stored = json.loads(Path("out/result.json").read_text())
    assert stored["outcome"] == "y"
    assert stored["r_check"]["status"] == "agrees"
    assert "from R's own predict on gam.rds" in " ".join(read_pdf_pages("out/report.pdf"))

    new_data = pd.read_csv(data_path)[["loan size", "region", "grade"]]
    new_data.loc[0, "region"] = "south"
    new_data.loc[1, "loan size"] = None
    new_data.loc[2:, "region"] = new_data.region.str.upper()
    new_data.to_csv("new.csv", index=False)
    run = cli("apply", "out/result.json", "new.csv", "--rule", "cost", "--out", "actions.csv")
    assert run.code == 0
    actions = pd.read_csv("actions.csv")
    probabilities = read_r_predictions(model_directory, "gam")
    assert actions.act[:2].isna().all()
    assert (actions.act[2:] == (probabilities[2:] >= 0.2)).all()

    shutil.copy(model_directory / "glm.rds", "gam.rds")
    run = cli("apply", "out/result.json", "new.csv", "--out", "rejected.csv")
    assert run.is_rejected_with("hash differs")
    result = costcut.load("out/result.json")
    api_actions = result.apply(new_data, rule="cost", r_model=model_directory / "gam.rds")
    assert api_actions.act.sum() == actions.act.sum()


def test_job_reruns_when_model_file_changes(cli, model_directory):
    Path("jobs.toml").write_text(
        f"""
        out = 'site'
        [[report]]
        name = 'loans'
        data = '{model_directory}/test.csv'
        r_model = ['model.rds']
        outcome = 'y'
        cost_ratio = 4
        format = 'html'
        no_r_check = true
        """
    )
    for name in ("gam", "gam", "gbm"):
        shutil.copy(model_directory / f"{name}.rds", "model.rds")
        assert cli("run", "jobs.toml").code in (0, 4)
    history = json.loads(Path("site/loans/history.json").read_text())
    assert len(history["runs"]) == 2


def test_errors_name_unusable_models_and_columns(cli, model_directory):
    data = pd.read_csv(model_directory / "test.csv")

    def analyse_frame(frame, file_name, *options):
        frame.to_csv("data.csv", index=False)
        return analyse_model(cli, "data.csv", model_directory / file_name, *options)

    assert analyse_frame(data.drop(columns="grade"), "gam.rds").is_rejected_with('needs "grade"')
    misspelled = data.replace("west", "wets")
    assert analyse_frame(misspelled, "gam.rds").is_rejected_with('"wets"', "not fitted on")
    assert analyse_frame(data, "lm.rds").is_rejected_with("got class lm", "--prob")
    assert analyse_frame(data, "poisson.rds").is_rejected_with("two classes")
    assert analyse_frame(data, "ranger_classes.rds").is_rejected_with("probability = TRUE")
    assert analyse_frame(data, "test.csv").is_rejected_with("saveRDS")

    # Without the model's response column, its class 1 could be either label of another outcome.
    without_response = data.drop(columns="y")
    run = analyse_frame(without_response, "gam.rds", *STATUS_ARGUMENTS)
    assert run.is_rejected_with("--r-class")
    assert analyse_frame(without_response, "gam.rds", *STATUS_ARGUMENTS, "--r-class", 1).code == 0
    inverted = without_response.assign(paid=1 - data.y)
    assert analyse_frame(inverted, "gam.rds", "--outcome", "paid").is_rejected_with("--r-class")


def test_error_names_missing_r_package(cli, run_r):
    run_r(
        'fit <- structure(list(modelInfo = list(library = "nopkg")), class = "train")\n'
        'saveRDS(fit, "model.rds")'
    )
    Path("data.csv").write_text("y,x\n1,2\n")
    run = analyse_model(cli, "data.csv", "model.rds")
    assert run.is_rejected_with('install.packages("nopkg")')


def test_edge_cases_of_r_prediction(cli, requires_r):
    fit_models(EDGE_CASE_SCRIPT)
    for name in ("labels", "codes"):
        assert_matches_r_predictions(cli, Path(), name)

    def analyse_file(data_path, name):
        return analyse_model(cli, data_path, f"{name}.rds", "--outcome", "y")

    shuffled = pd.read_csv("train.csv").sample(frac=1, random_state=0)
    shuffled["age"] += 1e-4 * np.sin(shuffled.index)
    shuffled.to_csv("perturbed.csv", index=False)
    assert "was fitted on these rows" in analyse_file("train.csv", "no_data").out
    assert "was fitted on these rows" in analyse_file("perturbed.csv", "plain").out
    assert analyse_file("all.csv", "centred").is_rejected_with("depends on which other rows")
    assert analyse_file("all.csv", "offset").is_rejected_with("offset")
    assert analyse_file("regional.csv", "regional").is_rejected_with(
        "not to be in alphabetical order"
    )


@pytest.fixture
def patients(cli):
    row_count = 600
    rng = np.random.default_rng(5)
    data = pd.DataFrame(
        {
            "age": rng.integers(30, 80, row_count),
            "marker": rng.normal(size=row_count).round(2),
            "sex": rng.choice(["F", "M"], row_count),
            "smoker": rng.random(row_count) < 0.3,
        }
    )
    data["p"] = expit(-5 + 0.06 * data.age - 0.5 * (data.sex == "F") + 0.9 * data.smoker)
    data["y"] = (rng.random(row_count) < data.p).astype(int)
    data.to_csv("patients.csv", index=False)
    return data


def analyse_patients(cli, *options):
    return cli("analyse", "patients.csv", "--cost-ratio", 4, *options)


def test_offset_only_formula_matches_precomputed_probabilities(cli, patients):
    formula_run = analyse_patients(cli, "--formula", f"y ~ 0 + {PUBLISHED_OFFSETS}", "--json")
    expected = analyse_patients(cli, "--outcome", "y", "--prob", "p", "--json").result
    assert formula_run.result["counts"] == expected["counts"]
    assert formula_run.result["saving"] == pytest.approx(expected["saving"])

    Path("result.json").write_text(formula_run.out)
    actions = costcut.load("result.json").apply(patients.drop(columns="p"), rule="cost")
    assert (actions.act == (patients.p >= 0.2)).all()

    run = analyse_patients(cli, "--formula", 'y ~ 0 + offset(sex == "W")')
    assert run.is_rejected_with('tests for "W"')


@pytest.mark.parametrize("fitted_terms", ["0", "1", "marker + I(sex != 'F')"])
def test_formula_with_offset_agrees_with_r(cli, patients, requires_r, fitted_terms):
    formula = f"y ~ {fitted_terms} + {PUBLISHED_OFFSETS}"
    assert cli("verify", "patients.csv", "--formula", formula, "--cost-ratio", 4).code == 0
    output = analyse_patients(cli, "--formula", formula).out
    assert ("an intercept was fitted" in output) == (fitted_terms == "1")
