library(dplyr)
library(tidyr)
library(stringr)
library(lubridate)

BIG_BASKET <- 150

net_value <- function(qty, price, discount) {
  qty * price * (1 - ifelse(is.na(discount), 0, discount))
}

store_summary <- function(d) {
  d %>%
    mutate(value = net_value(qty, price, discount)) %>%
    group_by(store) %>%
    summarise(orders = n(), revenue = sum(value, na.rm = TRUE),
              avg_order = mean(value, na.rm = TRUE), .groups = "drop")
}

# The k biggest orders by units in each category
bulk_orders <- function(d, k = 2) {
  d %>%
    filter(!is.na(qty)) %>%
    group_by(category) %>%
    slice_max(qty, n = k) %>%
    ungroup() %>%
    select(category, order_id, qty)
}

channel_grid <- function(d) {
  d %>%
    filter(!is.na(store), !is.na(channel)) %>%
    group_by(store, channel) %>%
    summarise(accounts = n_distinct(account), .groups = "drop") %>%
    arrange(channel) %>%
    pivot_wider(names_from = channel, values_from = accounts, values_fill = 0L)
}

spend_per_order <- function(orders, ads) {
  budget <- ads %>% group_by(store) %>% summarise(spend = sum(spend, na.rm = TRUE))
  orders %>%
    count(store, name = "n_orders") %>%
    left_join(budget, by = "store") %>%
    mutate(spend = replace_na(spend, 0), per_order = spend / n_orders)
}

repeat_gaps <- function(d) {
  d %>%
    drop_na(account, order_date) %>%
    arrange(order_date, order_id) %>%
    group_by(account) %>%
    mutate(gap_days = as.numeric(order_date - lag(order_date))) %>%
    ungroup() %>%
    select(order_id, account, gap_days)
}

recency_table <- function(d, asof, lapse_days = 45) {
  d %>%
    filter(!is.na(account), order_date <= asof) %>%
    group_by(account) %>%
    summarise(recency = as.numeric(asof - max(order_date)), frequency = n()) %>%
    mutate(lapsed = recency > lapse_days)
}

# Orders placed soon after the previous one on the same account
velocity_alerts <- function(d, minutes = 30) {
  d %>%
    filter(!is.na(account), !is.na(paid_at)) %>%
    arrange(paid_at, order_id) %>%
    group_by(account) %>%
    mutate(wait = as.numeric(difftime(paid_at, lag(paid_at), units = "mins"))) %>%
    ungroup() %>%
    filter(wait <= minutes) %>%
    select(order_id, account, wait)
}

paid_media_ctr <- function(ads, exclude = "email") {
  ads %>%
    filter(medium != exclude, impressions > 0, !is.na(clicks)) %>%
    group_by(store) %>%
    summarise(ctr = sum(clicks) / sum(impressions), flights = n())
}

review_action <- function(risk, qty, price) {
  value <- qty * price
  case_when(
    is.na(risk) ~ "rescore",
    risk >= 80 ~ "block",
    risk >= 50 & value > BIG_BASKET ~ "review",
    risk >= 50 | value > BIG_BASKET ~ "monitor",
    TRUE ~ "accept"
  )
}

price_band <- function(price, cuts) {
  cut(price, c(0, cuts, Inf), labels = paste0("band", seq_len(length(cuts) + 1)))
}

spend_zscore <- function(spend) {
  (spend - mean(spend, na.rm = TRUE)) / sd(spend, na.rm = TRUE)
}

# "save-10 " and "SAVE 10" are the same voucher
clean_voucher <- function(code) {
  out <- str_to_upper(str_remove_all(code, "[^A-Za-z0-9]"))
  ifelse(is.na(out) | out == "", "NONE", out)
}

trading_week <- function(day) {
  ifelse(is.na(day), NA_character_, sprintf("%d-W%02d", isoyear(day), isoweek(day)))
}

adstock <- function(spend, decay = 0.5) {
  out <- numeric(length(spend))
  carry <- 0
  for (i in seq_along(spend)) {
    carry <- carry * decay
    if (!is.na(spend[i])) carry <- carry + spend[i]
    out[i] <- carry
  }
  out
}

chargeback_model <- function(d) {
  fit <- glm(chargeback ~ risk + qty, family = binomial, data = d)
  unname(coef(fit))
}

spend_elasticity <- function(spend, clicks) {
  ok <- which(spend > 0 & clicks > 0)
  fit <- lm(log(clicks[ok]) ~ log(spend[ok]))
  list(elasticity = unname(coef(fit)[2]), r2 = summary(fit)$r.squared)
}

reorder_units <- function(daily_demand, lead_days, on_hand, case_size = 12) {
  short <- daily_demand * lead_days + qnorm(0.95) * sqrt(daily_demand * lead_days) - on_hand
  if (is.na(short)) {
    NA_real_
  } else if (short <= 0) {
    0
  } else {
    ceiling(short / case_size) * case_size
  }
}

ab_test_p <- function(conv_a, n_a, conv_b, n_b) {
  suppressWarnings(prop.test(c(conv_a, conv_b), c(n_a, n_b))$p.value)
}

markdown_price <- function(price, rate = 0.2, floor_price = 1.99) {
  pmax(round(price * (1 - rate), 2), floor_price)
}

# Position of each order's brand in the A to Z brand list
brand_index <- function(brand) {
  as.integer(factor(brand))
}
