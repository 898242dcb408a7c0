campaign: stored
scale: smoke
storage:
  data_dir: /srv/data
  datagen_ranks_per_node: 2
  training:
    - model: cosmoflow
      accelerator: h100
      params:
        dataset.num_files_train: 16
        dataset.record_length_bytes: 10000
        dataset.record_length_bytes_stdev: 0
        train.computation_time: 0.001
  checkpointing:
    - {model: llama3-8b, params: {checkpoint.shrink_to: 2000000}}
mpi: {benchmarks: imb-allreduce, max_size: 4}
node: {benchmarks: [gemm-flops, kernel-launch], precisions: fp32}
inference: {models: ["random:tiny"], lengths: 8/8}
time_to_train:
  - {runs: 1, stage_dir: /srv/stage}
vectordb:
  - {index: FLAT, num_vectors: 500, queries: 20}
accept:
  - {metric: token_rate, at_least: 1 tokens/s}
