# The SCC paper's Tables 2 and 5: the SL-Scheme.
#
#   rbfkit compare studies/scc-classes.yaml --data FOLDER --target class
data:
  - {name: iris, openml: 61}
  - {name: soybean-small}
  - {name: soybean-large}
  - {name: glass, openml: 41}
  - {name: glass-with-id, keep: [Id]}
  - {name: yeast-sl, openml: 181}
  - {name: ecoli, openml: 39}
  - {name: car}
  - {name: madelon, openml: 1485}
  - {name: wine, openml: 187}
  - {name: sonar, openml: 40}
  - {name: libras}
  - {name: heart, openml: 53}
  - {name: breast, openml: 1510}
  - {name: pd-speech, drop: [subject_id]}
  - {name: pd-speech-grouped, path: pd-speech.csv, groups: subject_id}
  - {name: balance-scale, openml: 11}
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
