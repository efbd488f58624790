# The table to set beside the published ones. It needs a GPU, and nobody has run it yet.
data: metr-la
seeds: [0, 1, 2]
reference: graph-wavenet
variants:
  tts: {}
  tts-large:  # as in configs/metr-la.yaml
    model: {width: 32, heads: 4, blocks: 2, feedforward: 128, hidden: 128, graph_layers: 4, learned_graph: 64}
    train: {epochs: 30, batch_size: 64}
  stid: {model: stid, epochs: 100}
  graph-wavenet: {model: graph-wavenet, epochs: 100}
