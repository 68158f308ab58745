seed: 4100
replicates: 10

world:
  users: 3000
  items: 300
  arrivals: {new_items: 0.3, days: 21}

logging:
  days: 7
  retrain_days: 1
  policy: greedy

offline: {rewards: [], gap_ladder: false}

online:
  days: 14
  control: greedy
  retrain_days: 1
  policies: {explores: {kind: epsilon_greedy, epsilon: 0.1}}
