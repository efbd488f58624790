python:
  stforecast.train:
    positional: [data, graph, out]
    defaults: {graph: null, out: null, config: null, model: null, coordinates: null, resume: false, overwrite: false,
      progress: true}
  stforecast.load:
    positional: [run_folder, model]
    defaults: {model: null}
  stforecast.Run:
    positional: [path, model]
    defaults: {model: null}
    members: [evaluate, export, metrics, model, path, predict, probe, sensors]
  stforecast.probe:
    positional: [model, inputs, time_axis, layers, exact]
    defaults: {time_axis: 1, layers: null, exact: false, lengths: null, jacobians: true}
  stforecast.regularize:
    positional: [model, inputs, diagonal, strength, time_axis, layers]
    defaults: {diagonal: penalty, strength: null, time_axis: 1, layers: null}
  stforecast.InputError: {}
  stforecast.InputWarning: {}
  stforecast.nn.TemporalAttention:
    positional: [dim, heads, kind, diagonal, strength]
    defaults: {kind: sdpa, diagonal: none, strength: null, constant_variance: false}
  stforecast.nn.TimeThenSpace:
    positional: [sensors, window, horizon, channels, adjacency, config]
    defaults: {channels: 4, adjacency: null, config: null}
  stforecast.diagnosis.Diagnosis:
    members: [exact, figure, forecast, layers, model, note, skipped, to_dict]
  stforecast.diagnosis.Layer:
    members: [advice, attention, contributions, diagonal_mass, diagonal_sensitivity, distance_from_uniform, entropy,
      head_attention, head_verdicts, module, name, off_diagonal_sensitivity, paths, reason, sensitivity, standard_error,
      sweep, top_step, top_step_mass, uniform_attention, uniform_diagonal_mass, uniform_diagonal_sensitivity, uniform_entropy,
      uniform_off_diagonal_sensitivity, uniform_sensitivity, uniform_top_step_mass, verdict]
  stforecast.diagnosis.Skipped:
    members: [name, reason]
  stforecast.diagnosis.Sweep:
    members: [exponent, lengths, note, off_diagonal_sensitivity]
  stforecast.diagnosis.Forecast:
    members: [copy_correlation, copy_distance, influence, note, standard_error]
  stforecast.diagnosis.draw:
    positional: [diagnosis]
    defaults: {}
  stforecast.diagnosis.callback.ProbeCallback:
    positional: [inputs]
    defaults: {module: '', every: 1, time_axis: 1, layers: null, jacobians: false, figures: true}
  stforecast.Run.predict:
    positional: [self, recent]
    defaults: {}
  stforecast.Run.evaluate:
    positional: [self, data]
    defaults: {data: null, whole: false}
  stforecast.Run.export:
    positional: [self, out]
    defaults: {}
  stforecast.Run.probe:
    positional: [self, layers, exact]
    defaults: {layers: null, exact: false, lengths: null}
  stforecast.nn.TemporalAttention.forward:
    positional: [self, x, memory, mask]
    defaults: {memory: null, mask: null, query_mask: null}
commands:
  demo:
    arguments: []
    flags: [--out, --resume, --overwrite]
  inspect:
    arguments: [data]
    flags: [--graph, --json, --start, --freq, --zeros, --time-column, --sensor-column, --value-column, --input-columns,
      --resample, --timezone, --date-order, --decimal, --table, --header, --separator, --encoding, --graph-match,
      --graph-kind, --graph-threshold, --graph-neighbours, --graph-absent, --graph-column, --graph-table, --graph-decimal]
  train:
    arguments: [data]
    flags: [--graph, --coordinates, --config, --out, --resume, --overwrite, --model, --attention, --diagonal, --epochs,
      --seed, --batch-size, --window, --horizon, --set, --start, --freq, --zeros, --time-column, --sensor-column,
      --value-column, --input-columns, --resample, --timezone, --date-order, --decimal, --table, --header, --separator,
      --encoding, --graph-match, --graph-kind, --graph-threshold, --graph-neighbours, --graph-absent, --graph-column,
      --graph-table, --graph-decimal]
  evaluate:
    arguments: [run, data]
    flags: [--whole, --json, --model, --start, --freq, --zeros, --time-column, --sensor-column, --value-column,
      --input-columns, --resample, --timezone, --date-order, --decimal, --table, --header, --separator, --encoding]
  predict:
    arguments: [run, recent]
    flags: [--out, --model, --start, --freq, --zeros, --time-column, --sensor-column, --value-column, --input-columns,
      --resample, --timezone, --date-order, --decimal, --table, --header, --separator, --encoding]
  export:
    arguments: [run]
    flags: [--out, --model]
  probe:
    arguments: [run]
    flags: [--model, --weights, --inputs, --time-axis, --horizon, --graph, --layers, --exact, --lengths, --figure,
      --json]
  report:
    arguments: [runs]
    flags: [--out]
  score:
    arguments: [predictions]
    flags: [--json, --zeros, --freq, --out]
  study:
    arguments: [config]
    flags: [--out, --workers, --model]
  fetch:
    arguments: [name]
    flags: []
keywords: [start, freq, zeros, time_column, sensor_column, value_column, input_columns, resample, timezone, date_order,
  decimal, table, header, separator, encoding, graph_match, graph_kind, graph_threshold, graph_neighbours, graph_absent,
  graph_column, graph_table, graph_decimal, model, attention, diagonal, epochs, seed, batch_size, window, horizon]
settings:
  data.start: []
  data.freq: []
  data.zeros: [missing, real]
  data.time_column: []
  data.sensor_column: []
  data.value_column: []
  data.input_columns: []
  data.resample: []
  data.timezone: []
  data.date_order: [dmy, mdy, ymd]
  data.decimal: [point, comma]
  data.table: []
  data.header: ['yes', 'no']
  data.separator: [comma, semicolon, tab, pipe, space]
  data.encoding: []
  graph.match: [id, position]
  graph.kind: [auto, weights, distances]
  graph.threshold: []
  graph.neighbours: []
  graph.absent: [auto, isolate]
  graph.column: []
  graph.table: []
  graph.decimal: [point, comma]
  protocol.window: []
  protocol.horizon: []
  protocol.train: []
  protocol.test: []
  protocol.purge: []
  model.name: []
  model.diagonal: [none, mask, dropout, penalty]
  model.strength: []
  model.attention: [sdpa, clock, clock-causal]
  model.residual: []
  model.constant_variance: []
  model.width: []
  model.heads: []
  model.blocks: []
  model.feedforward: []
  model.hidden: []
  model.space: [diffusion, gcn]
  model.graph_layers: []
  model.learned_graph: []
  model.embeddings: []
  model.profile: []
  model.dropout: []
  train.epochs: []
  train.seed: []
  train.batch_size: []
  train.steps_per_epoch: []
  train.optimizer: [muon, adamw]
  train.learning_rate: []
  train.muon_rate: []
  train.schedule: [linear, cosine]
  train.weight_decay: []
  train.clip: []
  train.averaging: []
  train.patience: []
  train.device: [auto, cpu, cuda]
  train.devices: []
  train.precision: [auto, float32, bf16]
  train.compile: [auto]
