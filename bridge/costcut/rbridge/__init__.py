"""The R subprocess, values exchanged with it, and saved R models."""
