# The corpus of the shipped model. docs/reference/pretrained.md says where each file comes from.
# `python -m samples` makes the files. Run it and `stforecast pretrain` from the repository's root.
# Shares are relative.
networks:
  # Speeds on motorways
  - {data: datasets/samples/corpus/pems-i5-san-diego-speed.parquet, graph: chain, holidays: US-CA, share: 6}
  - {data: datasets/samples/corpus/pems-i5-san-diego-speed.parquet, graph: chain, holidays: US-CA, read: {resample: 15min}, share: 0.8}
  - {data: datasets/samples/corpus/san-diego-speed.parquet, holidays: US-CA, share: 2.5}
  - {data: datasets/samples/corpus/pems-oakland-speed.parquet, holidays: US-CA, share: 2}
  - {data: datasets/samples/corpus/pems-i405-orange-speed.parquet, share: 0.7}
  - {data: datasets/samples/corpus/taiwan-speed.parquet, graph: chain, holidays: TW, share: 8}
  - {data: datasets/samples/corpus/taiwan-speed.parquet, graph: chain, read: {resample: 10min}, share: 1}
  - {data: datasets/samples/corpus/england-speed.parquet, holidays: GB-ENG, share: 5}
  - {data: datasets/samples/corpus/england-speed.parquet, holidays: GB-ENG, read: {resample: 1h}, share: 0.8}
  - {data: datasets/samples/corpus/phoenix-i10-speed.parquet, holidays: US-AZ, share: 0.6}
  # Flows on motorways
  - {data: datasets/samples/corpus/pems-i5-san-diego-flow.parquet, graph: chain, holidays: US-CA, share: 2.5}
  - {data: datasets/samples/corpus/pems-oakland-flow.parquet, holidays: US-CA, share: 0.8}
  - {data: datasets/samples/corpus/pems-oakland-flow.parquet, holidays: US-CA, read: {resample: 1h}, share: 0.3}
  - {data: datasets/samples/corpus/taiwan-flow.parquet, graph: chain, holidays: TW, share: 3.5}
  - {data: datasets/samples/corpus/taiwan-flow.parquet, graph: chain, counted: 0.15, share: 1.8}
  - {data: datasets/samples/corpus/taiwan-flow.parquet, graph: chain, holidays: TW, read: {resample: 15min}, share: 2}
  - {data: datasets/samples/corpus/taiwan-flow.parquet, graph: chain, holidays: TW, read: {resample: 1h}, share: 0.8}
  - {data: datasets/samples/corpus/england-flow.parquet, holidays: GB-ENG, share: 4}
  - {data: datasets/samples/corpus/england-flow.parquet, counted: 0.08, share: 2}
  - {data: datasets/samples/corpus/england-flow.parquet, holidays: GB-ENG, read: {resample: 1h}, share: 5}
  - {data: datasets/samples/corpus/england-flow.parquet, read: {resample: 1h}, counted: 0.5, share: 1}
  - {data: datasets/samples/corpus/phoenix-i10-flow.parquet, holidays: US-AZ, share: 0.3}
  # Counts in towns
  - {data: datasets/samples/corpus/bw-bicycles.parquet, holidays: DE-BW, share: 7}
  - {data: datasets/samples/corpus/edinburgh-bicycles.parquet, holidays: GB-SCT, share: 0.8}
  - {data: datasets/samples/corpus/leeds-bicycles.parquet, holidays: GB-ENG, share: 0.7}
  - {data: datasets/samples/corpus/york-bicycles.parquet, holidays: GB-ENG, share: 1.5}
  - {data: datasets/samples/corpus/leeds-footfall.parquet, holidays: GB-ENG, share: 1.3}
  - {data: datasets/samples/corpus/manhattan-taxi.parquet, graph: datasets/samples/corpus/manhattan-taxi.edges.csv, holidays: US-NY, read: {zeros: real}, share: 4}
  - {data: datasets/samples/corpus/manhattan-taxi.parquet, read: {resample: 1h, zeros: real}, share: 1.2}
  # Counts that are mostly zero
  - {data: datasets/samples/corpus/bw-bicycles.parquet, holidays: DE-BW, counted: 0.02, share: 1}
  - {data: datasets/samples/corpus/york-bicycles.parquet, counted: 0.2, share: 0.4}
  - {data: datasets/samples/corpus/manhattan-taxi.parquet, read: {resample: 1h, zeros: real}, counted: 0.005, share: 0.8}
  - {data: datasets/samples/corpus/england-flow.parquet, counted: 0.002, share: 0.4}
  - {data: datasets/samples/corpus/taiwan-flow.parquet, graph: chain, counted: 0.01, share: 0.4}
  # Simulated
  - {simulate: freeways, measure: speed, minutes: [5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 15, 10, 2, 5, 5, 5, 5, 15, 1], copies: 4, share: 16}
  - {simulate: freeways, measure: flow, minutes: &some [5, 5, 5, 5, 5, 5, 5, 10, 15, 1], copies: 2, share: 2.5}
  - {simulate: freeways, measure: occupancy, minutes: *some, share: 1.5}
  - {simulate: streets, measure: flow, minutes: [2, 5, 5, 5, 5, 10, 15, 15, 15, 15, 20, 30, 60, 60, 60, 60], copies: 10, share: 10}
  - {simulate: streets, measure: speed, minutes: [5, 5, 5, 2, 10, 15, 15], copies: 3, share: 2}
  - {simulate: transit, minutes: [5, 10, 15, 15, 15, 15, 15, 15, 30, 60], copies: 8, share: 4.5}
  # Held out, to choose among models
  - {data: datasets/samples/corpus/pems-i5-orange-speed.parquet, graph: chain, holidays: US-CA, share: 7, held_out: true}
  - {data: datasets/samples/corpus/pems-i5-orange-flow.parquet, graph: chain, holidays: US-CA, share: 2.5, held_out: true}
  - {data: datasets/samples/aarhus/speed.parquet, graph: datasets/samples/aarhus/edges.csv, holidays: DK, share: 4, held_out: true}
  - {data: datasets/samples/corpus/muenster-cars.parquet, holidays: DE-NW, share: 6, held_out: true}
  - {data: datasets/samples/corpus/utah-i15-speed.parquet, holidays: US-UT, share: 2, held_out: true}
  - {data: datasets/samples/corpus/utah-i15-flow.parquet, holidays: US-UT, read: {resample: 15min}, share: 1, held_out: true}
  - {data: datasets/samples/corpus/bonn-bicycles.parquet, holidays: DE-NW, share: 2, held_out: true}
