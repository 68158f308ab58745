# A study on a twin of a real log, which `recsim-eval calibrate --twin` wrote. Settings marked `from
# the log` were learnt from it. The others are assumed: vary them before you trust a result.
#
# A twin holds personal data: the log's ids and rows, and each user's fitted tastes. Keep it as you
# keep the log. To share a world, calibrate without --twin.

seed: 0
replicates: 6

# The log's own users and items. Each replicate draws what the log leaves unknown.
world:
  twin: {path: "retrained.twin"}
  arrivals: off
  attention:
    top: 0.7
    decay: 0.977                        # from the log
  visits:
    per_day: 0.779                      # from the log
  sessions:
    slates: 2.62                        # from the log
  retention: {churn: 0.002}
  ratings:
    rate: 0                             # from the log
  conversions: off

# `learnt` is whatever made the real log. Name a recommender to try another.
logging:
  days: 12                              # from the log
  slate_size: 4                         # from the log
  exclude_clicked: true                 # from the log
  recommender: {kind: learnt}           # from the log
  retrain_days: 3                       # from the log
  policy: {kind: epsilon_greedy, epsilon: 0.088}  # from the log

# Add your own, as in  mine: {kind: python, target: "my_models:MyRanker"}
candidates:
  production: {kind: learnt}
  popular: {kind: popularity}
  click-rate: {kind: click_rate}
  item-knn: {kind: item_knn}
  als: {kind: als}
  debiased: {kind: debiased}

offline:
  rewards: [click]

online:
  guardrails: []
  users_per_day: 53                     # from the log
  policies:
    production: {kind: epsilon_greedy, epsilon: 0.088}  # from the log
