# The default campaign: a smoke test of this machine. Every key is in docs/campaign.md.
campaign: default
scale: smoke

storage:
  training:
    - {model: unet3d, accelerator: h100}
    - {model: resnet50, accelerator: h100}
    - {model: cosmoflow, accelerator: h100}
  checkpointing:
    - {model: llama3-8b}

mpi:
  benchmarks: [imb-pingpong, imb-allreduce, osu-bw]

node:
  benchmarks: [system-info, gemm-flops, cpu-stream]

inference:
  models: ["random:tiny"]

time_to_train:
  - {model: cosmoflow, stage_dir: /var/tmp}

vectordb:
  - {index: HNSW, index_params: {M: 8}, search_widths: [10, 40, 200]}
