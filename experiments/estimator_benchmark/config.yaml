# What every world of the benchmark shares. worlds.yaml says what each one replaces.

seed: 9100      # tuning uses seeds below 1000 only
replicates: 5

world:
  users: 3000
  items: 300
  visits: {per_day: 1.5}

logging:
  days: 14
  recommender: {kind: popularity}
  policy: {kind: epsilon_greedy, epsilon: 0.1}

candidates:
  popular: {kind: popularity}
  click-rate: {kind: click_rate}
  item-knn: {kind: item_knn}
  als: {kind: als}
  als-tight: {kind: als, regularisation: 40}
  als-loose: {kind: als, regularisation: 8}
  als-diverse: {kind: mmr, base: {kind: als}}
  debiased: {kind: debiased}
  debiased-wide: {kind: debiased, factors: 16}
  debiased-novel: {kind: novelty, base: {kind: debiased}, weight: 0.2}
  # The probes. The second is privileged: the truly best items, with the least known first.
  mirror: {kind: python, target: "probes:Mirror"}
  insider: {kind: novelty, base: {kind: oracle}, weight: 0.8, pool: 150}

offline:
  k: [10]
  rewards: [click]
  extra_estimators: [switch_dr, cascade_dr, mips]
  gap_ladder: false

online:
  days: 14
  control: als
