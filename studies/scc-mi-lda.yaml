# The SCC paper's Figure 6: mutual information, LDA, and one after the other.
#
#   rbfkit compare studies/scc-mi-lda.yaml --data FOLDER --target class
data:
  - {name: libras}
  - {name: heart, openml: 53}
  - {name: breast, openml: 1510}
  - {name: pd-speech, drop: [subject_id]}
  - {name: pd-speech-grouped, path: pd-speech.csv, groups: subject_id}
  - {name: balance-scale, openml: 11}
network:
  clip: false
  clusterer: {name: scc, v0: {choose: [0.5, 2, 8]}}
  hidden_nodes: {choose: [8, 32, 128]}
  spread: cluster
  ridge: 0
validation: {duplicates: independent}
compare:
  reducers:
    MI: [mutual_information]
    LDA: [lda]
    MI+LDA: [mutual_information, lda]
