data: {path: table.csv, target: kind, id: ref, drop: mass, keep: felled}
network:
  choose:
    - {expand: true, ramps: 3, learn: 5, layers: 2, likelihood: probit, max_categories: 4, hidden_nodes: 8, activation: softmax}
    - {reducers: [pca], scale: quantile, clusterer: scc, spread: cluster, hidden_nodes: 6, activation: softmax}
validation: {outer: 2, inner: 2}
search: {average: 2, small_nodes: 4, costs: {ash: {birch: 3}}}
