# Changes to the config that `calibrate --twin` writes.
replicates: 6
candidates:
  popular: {kind: popularity}
  item-knn: {kind: item_knn}
  als: {kind: als}
  als-64: {kind: als, factors: 64}
  bpr: {kind: bpr, negatives: uniform}
  als-novel: {kind: novelty, base: {kind: als}}
  chain: {kind: python, target: "chain:LastFew"}
  rating: {kind: rating}
offline.gap_ladder: false
online.days: 2
