# A replication of the study "Choosing a decision threshold from costs" (Tidy Ecology, 2026).
#
# A dataset is a list of `probabilities` and `labels`. This file depends only on counts.R.

STUDY_CUTOFFS <- (1:999) / 1000
STUDY_SEEDS <- 20260815:20260820
STUDY_TRAINING_SIZE <- 4000
STUDY_TEST_SIZE <- 200000
STUDY_SURVEY_SIZE <- 500

# Simulate sites with two covariates and a binary outcome.
simulate_sites <- function(site_count, intercept) {
  x1 <- rnorm(site_count)
  x2 <- rnorm(site_count)
  data.frame(x1, x2, y = rbinom(site_count, 1, plogis(intercept + 1.2 * x1 - 0.75 * x2)))
}

# Simulate a test set, and score it with `model`.
simulate_dataset <- function(model, intercept) {
  sites <- simulate_sites(STUDY_TEST_SIZE, intercept)
  list(probabilities = unname(predict(model, sites, type = "response")), labels = sites$y)
}

# Fit a model to simulated sites. Return a test set, with the model and its training sites.
simulate_setting <- function(seed, intercept) {
  set.seed(seed)
  training_sites <- simulate_sites(STUDY_TRAINING_SIZE, intercept)
  model <- glm(y ~ x1 + x2, binomial, training_sites, control = list(epsilon = 1e-12))
  c(simulate_dataset(model, intercept), list(model = model, training_sites = training_sites))
}

# Select rows of a dataset.
subset_dataset <- function(dataset, row_indices) {
  list(probabilities = dataset$probabilities[row_indices], labels = dataset$labels[row_indices])
}

# Return a weight of 1 for each row.
get_unit_weights <- function(dataset) rep(1, length(dataset$labels))

# Return the confusion counts at each cutoff.
count_dataset <- function(dataset, cutoffs = STUDY_CUTOFFS) {
  count_by_cutoff(dataset$probabilities, dataset$labels, get_unit_weights(dataset), cutoffs)
}

# Return the area under the ROC curve.
compute_dataset_auc <- function(dataset) {
  compute_auc(dataset$probabilities, dataset$labels, get_unit_weights(dataset))$area
}

# Return the mean cost at each cutoff, with a false-positive cost of 1.
compute_dataset_costs <- function(dataset, cost_ratio, cutoffs = STUDY_CUTOFFS) {
  counts <- count_dataset(dataset, cutoffs)
  (counts$fp + cost_ratio * counts$fn) / length(dataset$labels)
}

# Return the cost ratio for which `threshold` is optimal.
compute_implied_ratio <- function(threshold) (1 - threshold) / threshold

# Return the cutoffs that maximise the true skill statistic, and equate sensitivity and specificity.
tune_dataset_cutoffs <- function(dataset) {
  counts <- count_dataset(dataset)
  sensitivity <- counts$tp / (counts$tp + counts$fn)
  specificity <- counts$tn / (counts$tn + counts$fp)
  c(
    max_tss = STUDY_CUTOFFS[find_first_maximum(sensitivity + specificity)],
    sens_equals_spec = STUDY_CUTOFFS[find_first_maximum(-abs(sensitivity - specificity))]
  )
}

# Compare the threshold from the cost formula with the empirically cheapest cutoff.
replicate_cost_section <- function(main) {
  unlist(lapply(c(ratio_1 = 1, ratio_4 = 4, ratio_19 = 19), function(cost_ratio) {
    costs <- compute_dataset_costs(main, cost_ratio)
    threshold <- 1 / (1 + cost_ratio)
    formula_cost <- compute_dataset_costs(main, cost_ratio, threshold)
    c(
      formula_cut = threshold,
      best_cut = STUDY_CUTOFFS[which.min(costs)],
      formula_cost = formula_cost,
      best_cost = min(costs),
      excess = formula_cost - min(costs)
    )
  }))
}

# Return the cost ratios that common threshold methods imply at two prevalences.
replicate_method_section <- function(main, rare) {
  select_cutoffs <- function(dataset) {
    c(tune_dataset_cutoffs(dataset), prevalence = round(mean(dataset$labels), 3))
  }
  summarize_method <- function(main_cutoff, rare_cutoff) {
    c(
      main_cut = main_cutoff,
      main_ratio = compute_implied_ratio(main_cutoff),
      rare_cut = rare_cutoff,
      rare_ratio = compute_implied_ratio(rare_cutoff)
    )
  }
  methods <- Map(summarize_method, select_cutoffs(main), select_cutoffs(rare))
  ratio_shift <- methods$max_tss[["rare_ratio"]] / methods$max_tss[["main_ratio"]]
  c(unlist(methods), max_tss.ratio_shift = ratio_shift)
}

# Summarise the decision curves in the original population and after transfer to another.
replicate_net_benefit_section <- function(main, transfer) {
  thresholds <- seq(20, 600, by = 5) / 1000
  compute_curves <- function(dataset) {
    labels <- dataset$labels
    weights <- get_unit_weights(dataset)
    list(
      model = compute_net_benefit(dataset$probabilities, labels, weights, thresholds),
      treat_all = mean(labels) - (1 - mean(labels)) * thresholds / (1 - thresholds)
    )
  }
  main_curves <- compute_curves(main)
  transfer_curves <- compute_curves(transfer)
  winning_thresholds <- thresholds[main_curves$model > pmax(main_curves$treat_all, 0)]
  transfer_gains <- transfer_curves$model - transfer_curves$treat_all
  in_band <- thresholds >= 0.05 & thresholds <= 0.25
  c(
    benefit = c(
      wins = length(winning_thresholds),
      first_win = min(winning_thresholds),
      last_win = max(winning_thresholds),
      model_at_0.20 = main_curves$model[thresholds == 0.2],
      all_at_0.20 = main_curves$treat_all[thresholds == 0.2]
    ),
    transfer = c(
      prevalence = mean(transfer$labels),
      auc = compute_dataset_auc(transfer),
      mean_predicted = mean(transfer$probabilities),
      wins_in_band = sum(transfer_gains[in_band] > 0),
      cuts_in_band = sum(in_band),
      model_at_0.10 = transfer_curves$model[thresholds == 0.1],
      all_at_0.10 = transfer_curves$treat_all[thresholds == 0.1],
      shortfall_at_0.10 = -transfer_gains[thresholds == 0.1],
      first_win = min(thresholds[transfer_gains > 0])
    )
  )
}

# Measure the cost of doubling the logits, and how much of it recalibration recovers.
replicate_calibration_section <- function(calibration, evaluation) {
  distort_logits <- function(dataset) 2 * qlogis(dataset$probabilities)
  coefficients <- coef(glm(
    calibration$labels ~ distort_logits(calibration), binomial,
    control = list(epsilon = 1e-12)
  ))
  distorted_logits <- distort_logits(evaluation)
  variants <- list(
    calibrated = evaluation$probabilities,
    distorted = plogis(distorted_logits),
    recalibrated = plogis(coefficients[[1]] + coefficients[[2]] * distorted_logits)
  )
  datasets <- lapply(variants, function(probabilities) {
    list(probabilities = probabilities, labels = evaluation$labels)
  })
  costs <- vapply(datasets, compute_dataset_costs, 0, cost_ratio = 4, cutoffs = 0.2)
  distorted_costs <- compute_dataset_costs(datasets$distorted, 4)
  excess_cost <- costs[["distorted"]] - costs[["calibrated"]]
  summarize_variant <- function(dataset, cost) {
    c(auc = compute_dataset_auc(dataset), mean_predicted = mean(dataset$probabilities), cost = cost)
  }
  c(
    unlist(Map(summarize_variant, datasets, costs)),
    evaluation.prevalence = mean(evaluation$labels),
    recalibrated.recovered = costs[["distorted"]] - costs[["recalibrated"]],
    distorted = c(
      excess = excess_cost,
      excess_percent = 100 * excess_cost / costs[["calibrated"]],
      best_cut = STUDY_CUTOFFS[which.min(distorted_costs)],
      best_cost = min(distorted_costs),
      image_of_cut = plogis(2 * qlogis(0.2)),
      effective_cut = plogis(qlogis(0.2) / 2)
    )
  )
}

# Draw a small sample without replacement.
draw_survey <- function(dataset) {
  subset_dataset(dataset, sample(length(dataset$labels), STUDY_SURVEY_SIZE))
}

# Bootstrap the cutoff that maximises the true skill statistic in one survey.
replicate_bootstrap_section <- function(evaluation, seed) {
  set.seed(seed)
  survey <- draw_survey(evaluation)
  cutoffs <- replicate(1000, {
    resample <- subset_dataset(survey, sample(STUDY_SURVEY_SIZE, replace = TRUE))
    tune_dataset_cutoffs(resample)[["max_tss"]]
  })
  limits <- unname(quantile(cutoffs, c(0.025, 0.975)))
  c(
    survey = c(
      events = sum(survey$labels),
      max_tss_cut = tune_dataset_cutoffs(survey)[["max_tss"]]
    ),
    bootstrap = c(
      mean = mean(cutoffs),
      sd = sd(cutoffs),
      low = limits[1],
      high = limits[2],
      width = diff(limits),
      ratio_at_low = compute_implied_ratio(limits[1]),
      ratio_at_high = compute_implied_ratio(limits[2])
    )
  )
}

# Measure the extra cost of tuning the cutoff on a survey, over using the cost formula.
replicate_tuning_section <- function(evaluation, seed) {
  set.seed(seed)
  cutoff_indices <- replicate(400, which.min(compute_dataset_costs(draw_survey(evaluation), 4)))
  tuned_cost <- mean(compute_dataset_costs(evaluation, 4)[cutoff_indices])
  formula_cost <- compute_dataset_costs(evaluation, 4, 0.2)
  c(
    mean_cut = mean(STUDY_CUTOFFS[cutoff_indices]),
    sd_cut = sd(STUDY_CUTOFFS[cutoff_indices]),
    cost = tuned_cost,
    penalty = tuned_cost - formula_cost,
    penalty_percent = 100 * (tuned_cost / formula_cost - 1)
  )
}

# Measure the relative excess cost of assuming a wrong cost ratio.
replicate_misspecification_section <- function(evaluation) {
  assumed_ratios <- exp(seq(0, log(60), length.out = 121))
  quoted_ratios <- c(1, 2, 4, 8, 19, 40)
  nearest_indices <- vapply(quoted_ratios, function(ratio) {
    which.min(abs(assumed_ratios - ratio))
  }, 0)
  unlist(lapply(c(truth_4 = 4, truth_19 = 19), function(true_ratio) {
    costs <- compute_dataset_costs(evaluation, true_ratio, 1 / (1 + assumed_ratios))
    excess_costs <- costs / min(compute_dataset_costs(evaluation, true_ratio)) - 1
    tolerable_range <- range(assumed_ratios[excess_costs < 0.05])
    c(
      setNames(excess_costs[nearest_indices], paste0("excess_at_", quoted_ratios)),
      window_low = tolerable_range[1],
      window_high = tolerable_range[2]
    )
  }))
}

# Return all of the study's figures, with `offset` added to its seeds.
compute_study_reference <- function(offset) {
  seeds <- STUDY_SEEDS + offset
  main <- simulate_setting(seeds[1], intercept = -1.15)
  rare <- simulate_setting(seeds[2], intercept = -3.30)
  set.seed(seeds[3])
  transfer <- simulate_dataset(main$model, intercept = 0.30)
  set.seed(seeds[4])
  calibration_indices <- sample(STUDY_TEST_SIZE, STUDY_TEST_SIZE / 2)
  evaluation <- subset_dataset(main, -calibration_indices)
  example_counts <- count_dataset(main, 0.37)
  c(
    main = c(
      prevalence_train = mean(main$training_sites$y),
      prevalence = mean(main$labels),
      auc = compute_dataset_auc(main),
      mean_predicted = mean(main$probabilities),
      tp_at_0.37 = example_counts$tp,
      fp_at_0.37 = example_counts$fp
    ),
    replicate_cost_section(main),
    rare = c(prevalence = mean(rare$labels), auc = compute_dataset_auc(rare)),
    rules = replicate_method_section(main, rare),
    replicate_net_benefit_section(main, transfer),
    replicate_calibration_section(subset_dataset(main, calibration_indices), evaluation),
    replicate_bootstrap_section(evaluation, seeds[5]),
    estimated = replicate_tuning_section(evaluation, seeds[6]),
    replicate_misspecification_section(evaluation)
  )
}

# Return `n` draws from each random generator that the study uses.
compute_stream_reference <- function(seed, n) {
  set.seed(seed)
  list(
    uniform = runif(n),
    normal = rnorm(n),
    bernoulli = rbinom(n, 1, seq_len(n) / (n + 1)),
    with_replacement = sample(500, n, replace = TRUE),
    without_replacement = sample(66000, n)
  )
}
