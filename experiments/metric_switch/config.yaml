# run.py runs this as it stands, and with uniform logging. Each run is a pool of worlds.
seed: 1301
replicates: 40

world:
  users: 1000
  items: 200
  visits: {per_day: 1.5}

logging:
  days: 8
  retrain_days: 4
  recommender: {kind: popularity}
  policy: {kind: epsilon_greedy, epsilon: 0.2}

candidates:
  popular: {kind: popularity}
  click-rate: {kind: click_rate}
  item-knn: {kind: item_knn}
  ease: {kind: ease}
  als: {kind: als}
  debiased: {kind: debiased}
  ease-novel: {kind: novelty, base: {kind: ease}}

offline: {rewards: [click], gap_ladder: false}
online: {days: 4}
