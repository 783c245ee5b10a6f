# The SCC paper's run on the pen-based digits.
#
#   rbfkit optimize studies/scc-pen-based.yaml --data FOLDER --target class
data:
  - {name: pen-based, openml: 32}
network:
  clip: false
  clusterer: {name: scc, v0: {choose: [2, 8]}}
  hidden_nodes: {choose: [128, 384]}
  spread: cluster
  ridge: 0
search: {max_folds: 1, small_nodes: 0}
validation: {duplicates: independent}
baselines: []
