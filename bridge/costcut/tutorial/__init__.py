"""A replication of "Choosing a decision threshold from costs" (Tidy Ecology, 2026)."""
