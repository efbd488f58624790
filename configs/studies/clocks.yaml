# SDPA against the two clocks (arXiv 2509.14678), in the default model, trained briefly.
data: ../shared/data/metr-la/ten-sensors.h5
graph: ../shared/data/metr-la/adj_mx.pkl
seeds: [0, 1, 2, 3, 4]
config: {epochs: 1, model.graph_layers: 2, batch_size: 64}
variants:
  sdpa: {}
  sdpa-penalty: {diagonal: penalty}
  clock: {attention: clock}
  clock-penalty: {attention: clock, diagonal: penalty, reference: clock}
  clock-constant: {attention: clock, model.constant_variance: true, reference: clock}
  causal: {attention: clock-causal}
  causal-penalty: {attention: clock-causal, diagonal: penalty, reference: causal}
