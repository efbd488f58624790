# SDPA, clocks and diagonal control in the default model a day ahead, where the steps ahead query the earlier days.
data: datasets/samples/muenster/hourly.parquet
seeds: [0, 1, 2]
grid_seeds: [0]
# The last two settings are those that the findings were measured with.
config: {horizon: 24, zeros: real, holidays: DE-NW, protocol.purge: false, model.sensor_scale: false}
variants:
  # Each kind of attention gets the same search.
  sdpa: {grid: &rates {train.muon_rate: [0.002, 0.007, 0.02, 0.06]}}
  clock: {attention: clock, grid: *rates}
  clock-causal: {attention: clock-causal, grid: *rates}
  mask: {diagonal: mask}
  dropout: {diagonal: dropout}
  penalty: {diagonal: penalty}
  # Without its residual, all that a block passes on goes through the attention.
  no-residual: {model.residual: false}
  no-residual-mask: {model.residual: false, diagonal: mask, reference: no-residual}
  no-residual-clock: {model.residual: false, attention: clock, reference: no-residual}
