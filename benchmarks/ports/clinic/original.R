library(dplyr)
library(tidyr)
library(stringr)
library(lubridate)

UMOL_PER_MGDL <- 88.4
STAGES <- c("I", "II", "III", "IV")

to_mgdl <- function(umol) umol / UMOL_PER_MGDL

# Baseline table: systolic pressure by ward
ward_summary <- function(d) {
  d %>%
    group_by(ward) %>%
    summarise(n = n(), mean_sbp = mean(sbp, na.rm = TRUE), sd_sbp = sd(sbp, na.rm = TRUE),
              .groups = "drop")
}

# The k thickest stems at each site
largest_stems <- function(d, k = 2) {
  d %>%
    filter(!is.na(dbh)) %>%
    group_by(site) %>%
    slice_max(dbh, n = k) %>%
    ungroup() %>%
    select(site, tag, dbh)
}

# Seedling totals, one column per season
seedlings_by_season <- function(d) {
  d %>%
    filter(!is.na(surveyed)) %>%
    mutate(season = if_else(month(surveyed) %in% 4:9, "summer", "winter")) %>%
    group_by(site, season) %>%
    summarise(total = sum(seedlings, na.rm = TRUE), .groups = "drop") %>%
    pivot_wider(names_from = season, values_from = total, values_fill = 0, names_sort = TRUE)
}

# Each treated visit against the placebo mean of its own ward
versus_placebo <- function(d) {
  ref <- d %>%
    filter(arm == "placebo") %>%
    group_by(ward) %>%
    summarise(ref_sbp = mean(sbp, na.rm = TRUE))
  d %>%
    filter(arm == "active") %>%
    left_join(ref, by = "ward") %>%
    transmute(visit_id, ward, delta = sbp - ref_sbp)
}

# Last observation carried forward, within subject
locf_pain <- function(d) {
  d %>%
    arrange(subject, seen) %>%
    group_by(subject) %>%
    fill(pain) %>%
    ungroup() %>%
    select(subject, seen, pain)
}

per_protocol <- function(d, min_age = 18) {
  d %>%
    filter(status != "withdrawn", age >= min_age) %>%
    select(visit_id, subject, arm, status)
}

bp_grade <- function(sbp, dbp) {
  case_when(
    is.na(sbp) | is.na(dbp) ~ "not recorded",
    sbp >= 160 | dbp >= 100 ~ "grade 2",
    sbp >= 140 | dbp >= 90 ~ "grade 1",
    sbp < 90 ~ "low",
    TRUE ~ "normal"
  )
}

age_band <- function(age) {
  as.character(cut(age, c(0, 17, 40, 65, Inf), include.lowest = TRUE,
                   labels = c("child", "young", "middle", "older")))
}

# CKD-EPI 2021, creatinine in umol/L
egfr <- function(creat, age, sex) {
  female <- toupper(sex) == "F"
  ratio <- to_mgdl(creat) / ifelse(female, 0.7, 0.9)
  alpha <- ifelse(female, -0.241, -0.302)
  142 * pmin(ratio, 1)^alpha * pmax(ratio, 1)^-1.2 * 0.9938^age * ifelse(female, 1.012, 1)
}

# Variance-to-mean ratio of quadrat counts
dispersion_index <- function(counts) {
  counts <- counts[!is.na(counts)]
  if (length(counts) < 2) return(NA_real_)
  var(counts) / mean(counts)
}

compare_arms <- function(y, arm) {
  tt <- t.test(y[arm %in% "active"], y[arm %in% "placebo"])
  list(t = unname(tt$statistic), df = unname(tt$parameter), p = tt$p.value)
}

# Log odds of an event by age and pressure
event_model <- function(d) {
  fit <- glm(event ~ I(age / 10) + I(sbp / 10), family = binomial, data = d)
  unname(coef(fit))
}

# Height-diameter curve on the log scale
predict_height <- function(dbh, height, at = 30) {
  ok <- which(dbh > 0 & height > 0)
  if (length(unique(dbh[ok])) < 2) return(NA_real_)
  b <- coef(lm(log(height[ok]) ~ log(dbh[ok])))
  unname(exp(b[1] + b[2] * log(at)))
}

n_per_arm <- function(delta, sd, power = 0.8, alpha = 0.05, dropout = 0.1) {
  z <- qnorm(1 - alpha / 2) + qnorm(power)
  ceiling(2 * (z * sd / delta)^2 / (1 - dropout))
}

weight_dose <- function(weight, mg.per.kg, max.mg = 40) {
  round(pmin(weight * mg.per.kg, max.mg), 1)
}

species_checklist <- function(species) {
  paste(sort(unique(str_trim(species))), collapse = "; ")
}

# Tags look like NF-03-117: block, plot, stem
plot_from_tag <- function(tag) {
  ifelse(str_detect(tag, "^[A-Za-z]{2}-[0-9]{2}-"), substr(tag, 4, 5), "unknown")
}

survey_week <- function(date) {
  week(date)
}

# Product-limit survival at a given day
survival_at <- function(days, event, horizon = 180) {
  ok <- !is.na(days) & !is.na(event)
  days <- days[ok]
  event <- event[ok]
  s <- 1
  for (t in sort(unique(days[event == 1]))) {
    if (t > horizon) break
    s <- s * (1 - sum(days == t & event == 1) / sum(days >= t))
  }
  s
}

stage_counts <- function(stage) {
  tab <- table(factor(stage, levels = STAGES))
  data.frame(stage = names(tab), n = as.integer(tab))
}
