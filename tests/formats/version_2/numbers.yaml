data: {path: table.csv, target: mass, drop: [ref, plot, felled]}
network: {hidden_nodes: 6, link: log}
validation: {outer: 2, inner: 2}
search: {small_nodes: 4}
