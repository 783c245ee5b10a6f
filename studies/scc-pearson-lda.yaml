# The SCC paper's Figure 7: Pearson's correlation, LDA, and one after the other.
#
#   rbfkit compare studies/scc-pearson-lda.yaml --data FOLDER
data:
  - {name: yeast-ml, openml: 40597}
  - {name: genbase}
  - {name: cal500}
  - {name: flags}
  - {name: corel5k}
network:
  clip: false
  clusterer: {name: scc, v0: {choose: [0.5, 2, 8]}}
  hidden_nodes: {choose: [8, 32, 128]}
  spread: cluster
  ridge: 0
validation: {duplicates: independent}
compare:
  reducers:
    Pearson: [pearson]
    LDA: [lda]
    Pearson+LDA: [pearson, lda]
