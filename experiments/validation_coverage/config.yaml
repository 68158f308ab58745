seed: 2026
replicates: 1000            # histories of each size
hunts: 300                  # of them, those that are also given 20 useless metrics
tests: [20, 50, 200]
bold: [[20, 0.7], [50, 0.7], [20, 1]]  # tests, and the σ of their boldness
