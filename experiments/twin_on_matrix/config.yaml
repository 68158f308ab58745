# run.py adds the matrix, and each setting's logger.
seed: 1
replicates: 1
candidates:   # the first nine are the field, in the fixed order that serves as a baseline
  debiased: {kind: debiased}
  per-look: {kind: debiased, factors: 0}
  click-rate: {kind: click_rate}
  ease: {kind: ease}
  als: {kind: als}
  item-knn: {kind: item_knn}
  bpr: {kind: bpr, negatives: uniform}
  als-novel: {kind: novelty, base: {kind: als}}
  popular: {kind: popularity}
  per-look-10: {kind: debiased, factors: 0, smoothing: 10}
  per-look-100: {kind: debiased, factors: 0, smoothing: 100}
  click-rate-300: {kind: click_rate, smoothing: 300}
offline: {k: [10], rewards: [click], gap_ladder: false}
online: {control: popular}
