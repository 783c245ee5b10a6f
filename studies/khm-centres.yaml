# The KHM paper's five tables and plots: three clusterers at 2 to 8 centres, from random starts.
#
#   rbfkit compare studies/khm-centres.yaml --data FOLDER --target class
data:
  - {name: iris, openml: 61}
  - {name: diabetes, openml: 37}
  - {name: breast, openml: 1510}
  - {name: hepatitis, openml: 55}
  - {name: lung-cancer}
network:
  clip: false
  scale: minmax       # the paper does not say; khm-unscaled.yaml has `none`
  spread: fixed
  width: 1.41421356   # the paper's exp(−d² / 2b²) with b = 1
  ridge: 0
validation: {outer: 5, repeats: 100, duplicates: independent}
compare:
  clusterer:
    KHM: {name: k_harmonic_means, p: 2.8, init: random}
    KM: {name: kmeans, init: random, tolerance: 0, iterations: 1000}
    FCM: {name: fuzzy_cmeans, init: random}
  hidden_nodes: [2, 3, 4, 5, 6, 7, 8]
