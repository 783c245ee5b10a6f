# Does k-harmonic means depend less on its start? The folds stay fixed, and only the start changes.
#
#   rbfkit compare studies/khm-starts.yaml --data FOLDER --target class
data:
  - {name: iris, openml: 61}
  - {name: diabetes, openml: 37}
  - {name: breast, openml: 1510}
  - {name: hepatitis, openml: 55}
  - {name: lung-cancer}
network: {clip: false, scale: minmax, spread: fixed, width: 1.41421356, ridge: 0}
validation: {duplicates: independent}
compare:
  clusterer:   # with updates to spare, so that an early stop does not pass for a local optimum
    KHM: {name: k_harmonic_means, p: 2.8, init: random, iterations: 1000}
    KM: {name: kmeans, init: random, tolerance: 0, iterations: 1000}
    FCM: {name: fuzzy_cmeans, init: random, iterations: 1000}
  hidden_nodes: [3, 5, 8]
  seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]
