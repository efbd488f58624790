data: simulated-flows.csv
config: small.yaml
seeds: [0]
variants:
  plain: {}
  mask: {diagonal: mask}
