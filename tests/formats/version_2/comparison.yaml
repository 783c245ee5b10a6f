data:
  - {name: kinds, path: table.csv, target: kind, drop: [ref, felled]}
  - {name: colours, path: table.csv, target: colour, drop: [ref, felled]}
network: {hidden_nodes: 4}
validation: {outer: 2}
compare: {basis: [gaussian, laplacian]}
baselines: [linear]
