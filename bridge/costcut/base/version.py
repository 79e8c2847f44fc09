"""The one place that holds the version."""

VERSION = "0.2.0.dev0"
