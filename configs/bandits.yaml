# Thompson sampling makes the log, in a catalogue that keeps growing. Online, one ranker is served
# in four ways, and refitted every other day. Offline scores see the ranking and not the policy, so
# they cannot tell those four apart: the gap ladder's `serving` step shows what they miss.

seed: 1
replicates: 4

world:
  users: 2500
  items: 200
  catalogue: {appeal_spread: 0.9, ageing: 0.3}
  arrivals: {new_items: 0.4, days: 20}
  organic: {share: 0.5}       # users also buy on their own: see the table `incrementality`

logging:
  days: 10
  recommender: {kind: click_rate}
  retrain_days: 2
  policy: {kind: thompson, pool: 200, update_hours: 6}    # the pool is the whole catalogue

candidates:
  greedy: {kind: click_rate}
  epsilon: {kind: click_rate}
  thompson: {kind: click_rate}
  ucb: {kind: click_rate}
  popular: {kind: popularity}
  item-knn: {kind: item_knn}
  blend: {kind: item_knn}
  random: {kind: random}

offline:
  rewards: [click]

online:
  days: 8
  control: greedy
  retrain_days: 2
  policies:
    epsilon: {kind: epsilon_greedy, epsilon: 0.1}
    thompson: {kind: thompson, pool: 200, update_hours: 12}
    ucb: {kind: ucb, pool: 200, update_hours: 12}
    blend:                    # each request goes to one of two loggers
      kind: mixture
      loggers:
        personal: {share: 0.8}
        explorer:
          share: 0.2
          recommender: click_rate
          policy: {kind: thompson, pool: 200, update_hours: 12}
