"""Plays candidates' rankings forward from the end of a log. In a study, this is `recommended`."""

# The checks that can withhold a forecast. The command line reads this, so nothing is imported here.
CHECKS = (
    "too_few_clicks",
    "thinned_log",
    "unknown_slates",
    "model_does_not_fit",
    "trained_on_held_out",
    "never_shown",
    "lists_expire",
    "depends_on_assumption",
)
PRODUCTION = "production"
