"""Checks offline metrics against a team's own past A/B tests."""

# Each check, and what it says when it passes.
CHECKS = {
    "direction": "No column that was counted as better when higher is named as a loss or an error.",
    "repeated_rows": "No treatment is listed twice.",
    "shared_tests": "No verdict rests on counting the rows of one test as separate tests.",
    "bold_tests": "No verdict rests on a few tests of bold changes.",
    "odd_errors": "No standard errors are too large to belong to their lifts.",
    "raw_scores": "The columns look like changes against a control.",
}
