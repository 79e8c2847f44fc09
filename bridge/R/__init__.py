"""The R sources: the independent reference implementation, and the R side of the bridge."""
