# The SCC paper's Figure 10: the score against the number of directions that LDA keeps.
#
#   rbfkit compare studies/scc-lda-features.yaml --data FOLDER --target class
data:
  - {name: yeast-sl, openml: 181}
  - {name: ecoli, openml: 39}
  - {name: libras}
network:
  clip: false
  clusterer: {name: scc, v0: {choose: [0.5, 2, 8]}}
  hidden_nodes: {choose: [8, 32, 128]}
  spread: cluster
  ridge: 0
  reducers: [lda]
validation: {duplicates: independent}
compare:
  reducers.0.n_features: [2, 3, 4, 5, 7, 9]   # 2 to 5 are the paper's for libras
