clip: true
max_categories: 100
min_category_rows: 1
many_levels: means
scale: standard
reducers: []
expand: false
ramps: 12
learn: 0
learn_rows: 500
prior: 1.0
likelihood: gaussian
clusterer: {name: kmeans, per_class: false, init: k-means++, iterations: 100, rows_per_center: 100, tolerance: 0.005}
hidden_nodes: 6
basis: {name: gaussian}
layers: 1
local_basis: {name: laplacian}
distance: euclidean
spread: global
width: 1.0
linear: null
ridge: auto
penalty: weights
ols_nodes: null
ols_tolerance: 0.0
refine: 0
decay: 0.03
ensemble_size: 1
ensemble_features: 1.0
activation: null
costs: null
link: log
seed: 0
