"""The deployed rule over time: periods, the evaluation window and alerts."""
