# A first study: which of three growers made a wine, from 13 measurements.
#
#   rbfkit check studies/wine.yaml       what was read, and what will be searched
#   rbfkit optimize studies/wine.yaml    the score, the model and a report, under runs/
data:
  builtin: wine   # for your own table: `path: wine.csv` and `target: class`

# There is no `network` block, so the default search runs. `rbfkit init` writes it out for editing.

validation:
  outer: 5        # these folds give the score, and take no part in the search
  inner: 3        # these, within each outer training set, choose the network

baselines: [svc, knn]   # scored on the same folds; also tree, mlp, forest
seed: 0
