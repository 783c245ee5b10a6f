scale: standard
reducers:
  - {name: pearson, n_features: 5, multilabel: binary_relevance, threshold: 0.1}
  - {name: lda, n_features: null, multilabel: binary_relevance, shrinkage: 0.0}
clusterer: {name: kmeans, per_class: false, init: k-means++, iterations: 100, rows_per_center: 100, tolerance: 0.005}
hidden_nodes: 4
basis: {name: gaussian}
distance: euclidean
spread: cluster
width: 1.0
ridge: auto
penalty: weights
ols_nodes: null
ols_tolerance: 0.0
refine: 0
decay: 0.03
ensemble_size: 2
ensemble_features: 1.0
activation: {name: softmax, maximize: accuracy}
seed: 0
