# A first study: which tumours are malignant, from 30 measurements (Wolberg, Street and Mangasarian, 1995).
#
#   rbfkit check studies/tumours.yaml       what was read, and what will be searched
#   rbfkit optimize studies/tumours.yaml    the score, the model, a small model and a report, under runs/
data:
  builtin: breast_cancer   # for your own table: `path: table.csv` and `target: class`

search:
  costs: {malignant: {benign: 5}}   # a missed tumour costs five false alarms

# There is no `network` block, so the default search runs. `rbfkit init` writes it out for editing.
