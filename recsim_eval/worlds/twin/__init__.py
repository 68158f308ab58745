"""A world of a real log's own users and items. `calibration.twin` fits it."""
