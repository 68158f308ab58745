seed: 2026
replicates: 120             # A/B tests, each in a world of its own
world:
  users: 400
  items: 80
  visits: {per_day: 1.5}
logging:
  days: 8
  recommender: {kind: popularity}
  policy: {kind: epsilon_greedy, epsilon: 0.3}
candidates:                 # each test draws its control and two treatments from these
  popular: {kind: popularity}
  click-rate: {kind: click_rate}
  smooth-rate: {kind: click_rate, smoothing: 200}
  item-knn: {kind: item_knn}
  ease: {kind: ease}
  ease-diverse: {kind: mmr, base: {kind: ease}}
  ease-novel: {kind: novelty, base: {kind: ease}}
offline: {k: [10], rewards: [click], gap_ladder: false}
online: {days: 4}
