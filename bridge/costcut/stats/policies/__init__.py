"""Decision rules, and allocation under a capacity or budget."""
