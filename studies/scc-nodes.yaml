# The SCC paper's Figure 8: the score against the number of hidden nodes.
#
#   rbfkit compare studies/scc-nodes.yaml --data FOLDER --target class
data:
  - {name: iris, openml: 61}
  - {name: yeast-sl, openml: 181}
  - {name: libras}
network:
  clip: false
  clusterer: {name: scc, v0: {choose: [0.5, 2, 8]}}
  spread: cluster
  ridge: 0
validation: {duplicates: independent}
compare:
  hidden_nodes: [5, 6, 9, 10, 20, 40, 80]   # the first four are the paper's for iris; SCC gives each class a node
