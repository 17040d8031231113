"""From stored rows to builds, series, verdicts, incidents and each recipe's status."""
