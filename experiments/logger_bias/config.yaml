# Laid over popularity_logger.yaml and the packaged config `clickbait`.
seed: 2024
replicates: 8
offline: {rewards: [], gap_ladder: false}
