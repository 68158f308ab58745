seed: 4200
replicates: 8

world:
  users: 2500
  items: 300
  conversions: {rate: 0.05}
  organic: {share: 0.3}

logging:
  days: 10
  recommender: {kind: als}
  retrain_days: 3
  policy: {kind: softmax, epsilon: 0.1}

candidates:
  als: {kind: als}
  popular: {kind: popularity}
  item-knn: {kind: item_knn}
  converts: {kind: conversion}
  als-novel: {kind: novelty, base: {kind: als}, weight: 0.6}
  random: {kind: random}

offline: {rewards: [], gap_ladder: false}
online: {days: 10}
