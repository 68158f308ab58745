# Each kind of world, by what it replaces in config.yaml. Paths start from RECSIM_EVAL_DATA.

tuning:
  structured: {}
  cascade:
    world.attention: {kind: cascade}
    logging.recommender: {kind: als}
    logging.policy: {kind: epsilon_greedy, epsilon: 0.05}
  trust:
    world.attention: {kind: trust}
    logging.recommender: {kind: als}
    logging.policy: {kind: epsilon_greedy, epsilon: 0.2}
  unstructured:
    world.tastes: {segment_share: 0, dimensions: 32}
    world.catalogue.category_share: 0
  calibrated:     # gives the world, the logger and the test's length
    calibrate: {log: movielens-small/ratings.csv, items: movielens-small/movies.csv}
  sparse:
    world.items: 10000
    logging.recommender: {kind: als}
  retraining:
    online.retrain_days: 7
  repetition:
    world.repetition: {strength: 0.3}
  matrix:
    world: {matrix: {path: kuairec/likes.csv, missing: disliked}, visits: {per_day: 1.5}}
  repeats:
    logging.exclude_clicked: false
    logging.recommender: {kind: als}
    logging.policy: {kind: softmax, epsilon: 0.1}
  repeats, popularity:
    logging.exclude_clicked: false
  repeats, cascade:
    world.attention: {kind: cascade}
    logging.exclude_clicked: false
    logging.recommender: {kind: item_knn}

held out:
  intent:
    world.intent: on
    world.context: on
  repeats, few stops:
    world.attention: {kind: cascade, top: 0.9, patience: 0.7, stop_if_satisfied: 0.2}
    logging.exclude_clicked: false
    logging.recommender: {kind: als}
  strong tastes:
    world.tastes: {strength: 2}
    logging.recommender: {kind: item_knn}
  matrix, cascade:
    world:
      matrix: {path: kuairec/likes.csv, missing: disliked}
      visits: {per_day: 1.5}
      attention: {kind: cascade}
    logging.recommender: {kind: als}
