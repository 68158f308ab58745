# Each session has a goal, which its first clicks give away, and an item that is passed over tires.
# Models that react to the latest clicks meet models whose scores are fixed.
# For the control:  recsim-eval run sessions --out aimless --set world.intent=off

seed: 1
replicates: 4

world:
  users: 2000
  items: 300
  sessions: {slates: 5}
  intent: {strength: 1.0}
  repetition: {strength: 0.3}
  context: {strength: 0.5}

logging:
  days: 10
  recommender: {kind: als}
  retrain_days: 3
  policy: {kind: softmax, epsilon: 0.1}

candidates:
  als: {kind: als}
  popular: {kind: popularity}
  item-knn: {kind: item_knn}
  ease: {kind: ease}
  next-item: {kind: markov}
  next-in-session: {kind: markov, within_sessions: true, steps: 3}
  session-knn: {kind: session_knn}
  random: {kind: random}

offline:
  rewards: [click]

online:
  days: 8
  control: als
