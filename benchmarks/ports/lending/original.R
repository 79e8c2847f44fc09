library(dplyr)
library(tidyr)
library(stringr)
library(lubridate)

GRADE_PD <- c(A = 0.004, B = 0.012, C = 0.035, D = 0.08, E = 0.17)
PREMIUM_TAX <- 0.125

# Book size and spread of balances by region
region_summary <- function(d) {
  d %>%
    group_by(region) %>%
    summarise(loans = n(), exposure = sum(balance, na.rm = TRUE),
              sd_balance = sd(balance, na.rm = TRUE), .groups = "drop")
}

# Twelve-month expected loss for each loan
expected_loss <- function(d, lgd = 0.45) {
  master_scale <- tibble(grade = names(GRADE_PD), pd = unname(GRADE_PD))
  d %>%
    left_join(master_scale, by = "grade") %>%
    transmute(loan_id, grade, pd, el = pd * lgd * balance)
}

# Largest exposures in each product, for the concentration report
top_exposures <- function(d, k = 3) {
  d %>%
    filter(!is.na(balance)) %>%
    group_by(product) %>%
    filter(min_rank(desc(balance)) <= k) %>%
    ungroup() %>%
    select(loan_id, product, balance)
}

# Live accounts that collections should review
watch_list <- function(d, min_days = 30) {
  d %>%
    filter(status != "closed", days_late >= min_days) %>%
    select(loan_id, status, days_late, balance)
}

# Incremental paid claims by accident year and development year
paid_triangle <- function(d) {
  d %>%
    drop_na(loss_date, paid_date, paid) %>%
    mutate(accident_year = year(loss_date), dev = year(paid_date) - accident_year) %>%
    group_by(dev, accident_year) %>%
    summarise(paid = sum(paid), .groups = "drop") %>%
    pivot_wider(names_from = dev, values_from = paid, names_prefix = "dev_", values_fill = 0) %>%
    arrange(accident_year)
}

# How much of each peril's aggregate deductible is left after each payment
aggregate_erosion <- function(d, deductible = 25000) {
  d %>%
    arrange(paid_date) %>%
    group_by(peril) %>%
    mutate(paid_to_date = cumsum(paid), remaining = pmax(deductible - paid_to_date, 0)) %>%
    ungroup() %>%
    select(claim_id, peril, paid_to_date, remaining)
}

underwriting_decision <- function(score, dti, max_dti = 0.45) {
  case_when(
    is.na(score) ~ "refer",
    score < 580 | dti > max_dti ~ "decline",
    score >= 700 & dti <= 0.35 ~ "accept",
    TRUE ~ "refer"
  )
}

arrears_bucket <- function(days) {
  as.character(cut(days, c(-Inf, 0, 30, 60, 90, Inf),
                   labels = c("current", "1-30", "31-60", "61-90", "90+")))
}

# Balance outstanding on a level-payment loan after some instalments
scheduled_balance <- function(principal, apr, term, paid.months) {
  if (term <= 0) return(NA_real_)
  k <- min(max(paid.months, 0), term)
  r <- apr / 12
  if (r == 0) return(principal * (1 - k / term))
  principal * (1 - ((1 + r)^k - 1) / ((1 + r)^term - 1))
}

premium_quote <- function(sum.insured, rate.per.mille, minimum = 75, taxed = TRUE) {
  net <- max(sum.insured * rate.per.mille / 1000, minimum)
  tax <- if (taxed) net * PREMIUM_TAX else 0
  list(net = net, tax = tax, payable = ceiling(net + tax))
}

broker_commission <- function(premium, rate = 0.15) {
  round(premium * rate, 2)
}

# Logistic scorecard: intercept, then log-odds per 100 points and per unit of DTI
default_model <- function(d) {
  fit <- glm(defaulted ~ I((score - 650) / 100) + dti, data = d, family = binomial)
  unname(coef(fit))
}

# Annual claims inflation from a log-linear fit
severity_trend <- function(paid, loss_date) {
  ok <- !is.na(paid) & !is.na(loss_date) & paid > 0
  if (sum(ok) < 3 || length(unique(loss_date[ok])) < 2) {
    return(list(inflation = NA_real_, sigma = NA_real_))
  }
  years <- as.numeric(loss_date[ok] - min(loss_date[ok])) / 365.25
  fit <- lm(log(paid[ok]) ~ years)
  list(inflation = exp(unname(coef(fit)[2])) - 1, sigma = sigma(fit))
}

# " hh/20417 " becomes "HH-20417": the first separator marks the end of the scheme code
clean_policy_ref <- function(ref) {
  ref %>% str_trim() %>% str_to_upper() %>% str_replace("[/ _-]+", "-")
}

# Completed months since the account opened
months_on_book <- function(opened, as.of = "2024-06-30") {
  end <- as.Date(as.of)
  m <- 12 * (year(end) - year(opened)) + month(end) - month(opened)
  pmax(m - (day(end) < day(opened)), 0)
}

# Payments dated on a weekend clear on the next Monday
clearing_date <- function(paid_date) {
  wd <- as.POSIXlt(paid_date)$wday
  paid_date + ifelse(wd == 6, 2, ifelse(wd == 0, 1, 0))
}

# Gini of a score where higher means safer
score_gini <- function(score, defaulted) {
  ok <- complete.cases(score, defaulted)
  good <- defaulted[ok] == 0
  n_good <- sum(good)
  n_bad <- sum(!good)
  if (n_good == 0 || n_bad == 0) return(NA_real_)
  auc <- (sum(rank(score[ok])[good]) - n_good * (n_good + 1) / 2) / (n_good * n_bad)
  2 * auc - 1
}

# One line for the board pack, such as "auto (12); card (9)"
product_mix_label <- function(product) {
  counts <- table(product)
  paste(sprintf("%s (%d)", names(counts), as.integer(counts)), collapse = "; ")
}

# Risk-based price: a fixed step for each notch on the rating scale
grade_price <- function(grade, base = 0.04, step = 0.0125) {
  notch <- as.integer(factor(toupper(grade), levels = names(GRADE_PD)))
  base + step * notch
}

# Excess-of-loss treaty: `limit` in excess of `retention`, part placed
xol_recovery <- function(paid, retention, limit, share = 1) {
  ceded <- share * pmin(pmax(paid - retention, 0), limit)
  c(ceded = sum(ceded, na.rm = TRUE), retained = sum(paid - ceded, na.rm = TRUE))
}
