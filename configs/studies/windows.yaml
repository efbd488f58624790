# Trained attention over longer windows, with and without its residual. experiments/decay.py fits the exponent.
data: datasets/samples/metr-la/ten-sensors.h5
graph: datasets/samples/metr-la/adj_mx.pkl
seeds: [0, 1, 2]
config: {protocol.purge: false}  # every window is split as the published one is
variants:
  residual-12: {window: 12, reference: null}
  residual-24: {window: 24, reference: null}
  residual-48: {window: 48, reference: null}
  residual-96: {window: 96, reference: null}
  no-residual-12: {window: 12, model.residual: false, reference: null}
  no-residual-24: {window: 24, model.residual: false, reference: null}
  no-residual-48: {window: 48, model.residual: false, reference: null}
  no-residual-96: {window: 96, model.residual: false, reference: null}
