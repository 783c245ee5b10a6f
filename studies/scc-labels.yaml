# The SCC paper's Tables 4 and 6: the ML-Scheme.
#
#   rbfkit compare studies/scc-labels.yaml --data FOLDER
data:
  - {name: birds, openml: 40588}
  - {name: scene, openml: 40595}
  - {name: emotions, openml: 40589}
  - {name: yeast-ml, openml: 40597}
  - {name: cal500}
  - {name: genbase}
  - {name: flags}
network:
  clip: false
  # The paper gives no `rho`, `v0` or scaling. The inner folds choose `v0`, and `rho` by way of a node count.
  clusterer: {name: scc, v0: {choose: [0.5, 2, 8]}}
  hidden_nodes: {choose: [8, 32, 128]}
  spread: cluster
  ridge: 0
search: {trials: 45}   # the whole grid
validation: {duplicates: independent}
compare:
  reducers:
    WO: []
    MI: [mutual_information]
    Pearson: [pearson]
    LDA: [lda]
    IG: [information_gain]
    # The inner folds choose the reducer too. The paper appears to take the best test score of the five above.
    nested: {choose: [[], [mutual_information], [pearson], [lda], [information_gain]]}
baselines: [svc, tree, knn, mlp, forest]
