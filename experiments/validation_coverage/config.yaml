seed: 2026
replicates: 1000            # histories of each size
hunts: 300                  # of them, those that are also given 20 useless metrics
tests: [20, 50, 200]
