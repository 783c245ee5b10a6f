# The SCC paper's Figure 9: the score against the number of features that mutual information keeps.
#
#   rbfkit compare studies/scc-mi-features.yaml --data FOLDER --target class
data:
  - {name: soybean-small}
  - {name: soybean-large}
  - {name: ecoli, openml: 39}
  - {name: libras}
network:
  clip: false
  clusterer: {name: scc, v0: {choose: [0.5, 2, 8]}}
  hidden_nodes: {choose: [8, 32, 128]}
  spread: cluster
  ridge: 0
  reducers: [mutual_information]
validation: {duplicates: independent}
compare:
  reducers.0.n_features: [2, 4, 5, 6, 7, 12]   # 4 to 7 are the paper's for ecoli
