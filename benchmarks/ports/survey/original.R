library(dplyr)
library(tidyr)
library(stringr)
library(lubridate)

COMPASS <- c("N", "NE", "E", "SE", "S", "SW", "W", "NW")
LOD_FACTOR <- 0.5

wmean <- function(x, w) {
  ok <- !is.na(x) & !is.na(w)
  sum(x[ok] * w[ok]) / sum(w[ok])
}

# Weighted income and item nonresponse for each region.
region_income <- function(d) {
  d %>%
    group_by(region) %>%
    summarise(
      n = n(),
      mean_income = wmean(income, weight),
      pct_missing = 100 * mean(is.na(income)),
      .groups = "drop"
    )
}

# Monthly NO2 means, withheld when a month has too few valid samples.
monthly_no2 <- function(d, min_n = 3) {
  d %>%
    filter(!is.na(station), !is.na(date)) %>%
    mutate(month = format(date, "%Y-%m")) %>%
    group_by(station, month) %>%
    summarise(n_valid = sum(!is.na(no2)), mean_no2 = mean(no2, na.rm = TRUE), .groups = "drop") %>%
    mutate(mean_no2 = ifelse(n_valid >= min_n, mean_no2, NA_real_))
}

# Weighted tenure split within each region, with empty cells shown as zero.
tenure_shares <- function(d) {
  d %>%
    drop_na(region, tenure, weight) %>%
    count(region, tenure, wt = weight, name = "households") %>%
    complete(region, tenure, fill = list(households = 0)) %>%
    group_by(region) %>%
    mutate(share = households / sum(households)) %>%
    ungroup()
}

# Readings after a cut-off date, against the station's median up to that date.
baseline_anomaly <- function(d, cutoff) {
  d <- filter(d, !is.na(station))
  base <- d %>%
    filter(date <= cutoff, !is.na(no2)) %>%
    group_by(station) %>%
    summarise(baseline = median(no2))
  d %>%
    filter(date > cutoff) %>%
    left_join(base, by = "station") %>%
    transmute(sample_id, station, baseline, anomaly = no2 - baseline)
}

# The k worst particulate samples at each station.
worst_samples <- function(d, k = 2) {
  d %>%
    drop_na(station, pm25) %>%
    group_by(station) %>%
    slice_max(pm25, n = k) %>%
    ungroup() %>%
    select(sample_id, station, pm25)
}

# Public advice band for each sample.
advice_band <- function(d) {
  d %>%
    mutate(band = case_when(
      is.na(no2) & is.na(pm25) ~ "no data",
      no2 > 60 | pm25 > 35 ~ "high",
      no2 > 40 | pm25 > 15 ~ "moderate",
      TRUE ~ "low"
    )) %>%
    select(sample_id, band)
}

# Drop one outcome code and rescale the remaining weights to average one.
rescale_weights <- function(d, exclude = "proxy") {
  d %>%
    filter(outcome != exclude, weight > 0) %>%
    transmute(hh_id, scaled = weight / mean(weight))
}

# Stratified estimate of a total and its with-replacement standard error.
stratified_total <- function(y, w, stratum) {
  ok <- complete.cases(y, w, stratum)
  z <- split(as.numeric(y[ok]) * w[ok], stratum[ok], drop = TRUE)
  v <- vapply(z, function(s) if (length(s) > 1) length(s) * var(s) else 0, numeric(1))
  list(total = sum(unlist(z)), se = sqrt(sum(v)))
}

# Smallest value at which the cumulative weight reaches a share p.
weighted_quantile <- function(x, w, p = 0.5) {
  ok <- !is.na(x) & !is.na(w) & w > 0
  if (!any(ok)) return(NA_real_)
  x <- x[ok]
  w <- w[ok]
  o <- order(x)
  cw <- cumsum(w[o])
  x[o][which(cw >= p * cw[length(cw)])[1]]
}

# Publication age bands.
age_band <- function(age) {
  as.character(cut(age, c(16, 25, 45, 65, Inf), right = FALSE,
                   labels = c("16-24", "25-44", "45-64", "65+")))
}

# Addresses to issue for a proportion at a given margin of error.
issued_sample <- function(moe, p, pop, deff = 1, response_rate = 0.6) {
  if (moe <= 0 || response_rate <= 0) stop("moe and response_rate must be positive")
  n0 <- deff * qnorm(0.975)^2 * p * (1 - p) / moe^2
  n <- n0 / (1 + (n0 - 1) / pop)
  min(ceiling(n / response_rate), pop)
}

# Frame line numbers for a circular systematic sample.
systematic_lines <- function(frame_size, n, start) {
  if (n < 1 || n > frame_size) stop("n must be between 1 and frame_size")
  step <- frame_size %/% n
  (start - 1 + step * (seq_len(n) - 1)) %% frame_size + 1
}

# Eight-point wind sector, with light winds reported as calm.
wind_sector <- function(direction, speed, calm = 0.5) {
  sector <- COMPASS[floor(((direction + 22.5) %% 360) / 45) + 1]
  ifelse(!is.na(speed) & speed < calm, "calm", sector)
}

# Longest run of readings over a limit. A gap in the record ends a run.
longest_episode <- function(x, limit) {
  best <- 0
  run <- 0
  for (v in x) {
    if (!is.na(v) && v > limit) {
      run <- run + 1
      best <- max(best, run)
    } else {
      run <- 0
    }
  }
  best
}

# Laboratory strings such as "<0.5 mg/L" to numbers; non-detects get half the limit.
parse_lab_result <- function(result) {
  result <- str_trim(result)
  value <- as.numeric(str_extract(result, "[0-9]*\\.?[0-9]+"))
  ifelse(str_detect(result, "^<"), value * LOD_FACTOR, value)
}

# Does one station differ from the rest of the network?
station_vs_network <- function(x, station, target) {
  tt <- t.test(x[which(station == target)], x[which(station != target)])
  list(t = unname(tt$statistic), df = unname(tt$parameter), p = tt$p.value)
}

# Logistic model of who answers online.
online_propensity <- function(d) {
  fit <- glm(online ~ age + hh_size, family = binomial, data = d)
  unname(coef(fit))
}

# Rank correlations between pollutants and weather.
pollutant_correlations <- function(d) {
  m <- as.matrix(d[, c("no2", "pm25", "temp", "wind_speed")])
  unname(cor(m, method = "spearman", use = "pairwise.complete.obs"))
}

# Hydrological year (named for the year it ends in) and day within it.
water_year_day <- function(date, start_month = 10) {
  first <- year(date) - (month(date) < start_month)
  data.frame(
    water_year = first + (start_month > 1),
    day = as.integer(date - make_date(first, start_month, 1)) + 1
  )
}

# Numeric area codes for the public-use file, in alphabetical order of area.
area_codes <- function(area, base = 100) {
  base + as.integer(factor(area))
}
