# The components in plugins/ beside their nearest built-ins, in networks of twelve hidden nodes.
#
#   pip install plugins/rbfkit-prototypes plugins/rbfkit-multilabel
#   rbfkit compare studies/plugins.yaml
#
# The activation `at_least_one` needs multi-label data, which no built-in set is.
data: [{builtin: iris}, {builtin: wine}, {builtin: breast_cancer}, {builtin: digits}]
network: {hidden_nodes: 12, width: tune}
validation: {outer: 5, inner: 3}
search: {trials: 10}
compare:
  network:
    kmeans, gaussian: {}
    kmeans per class: {clusterer: {name: kmeans, per_class: true}}
    lvq: {clusterer: lvq}
    wendland: {basis: wendland}
    mutual_information: {reducers: [{name: mutual_information, n_features: 8}]}
    relieff: {reducers: [{name: relieff, n_features: 8}]}
