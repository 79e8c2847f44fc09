late_fee <- function(days, rate) ifelse(days > 30, days * rate, 0)
