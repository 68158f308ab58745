"""Checks offline metrics against a team's own past A/B tests."""
