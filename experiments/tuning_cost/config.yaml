# run.py adds every point of each grid as a candidate, and tunes by `recommended` too.
seed: 1501
replicates: 12

world: {users: 3000, items: 300}

logging:
  days: 14
  recommender: {kind: popularity}
  policy: {kind: epsilon_greedy, epsilon: 0.1}

candidates:
  als: {kind: tuned, base: als, grid: {factors: [4, 16], regularisation: [2, 20, 100]}, by: ndcg@10}
  ease: {kind: tuned, base: ease, grid: {regularisation: [10, 100, 1000, 10000]}, by: ndcg@10}

offline: {k: [10], rewards: [], gap_ladder: false}
online: {days: 14}
