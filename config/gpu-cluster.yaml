# Acceptance of 64 nodes with eight H100s each, under SLURM. `seatrial plan` shows what it costs.
campaign: acceptance
scale: full

cluster:
  nodes: gpu[01-64]
  # exclude: gpu17
  expect: {gpus: 8, gpu_model: H100, memory: 2 TiB, rdma_ports: 8, rdma_rate: 400 Gb/s}
  # The compute rails are found, without storage and management ports. Or name them:
  # rails: "mlx5_[0,3-6,9-11]"
  # The mpich wheel may not drive your fabric at full speed. Load the site's module and name it.
  # mpi: openmpi
  slurm:
    partition: gpu
    # account: acceptance
    # reservation: delivery

storage:
  data_dir: /lustre/seatrial
  training:
    - {model: unet3d, accelerator: h100, accelerators: [512]}
    - {model: unet3d, accelerator: b200, accelerators: search}
  checkpointing:
    - {model: llama3-70b}

mpi:
  benchmarks: [imb-pingpong, osu-bw, imb-allreduce]
  nodes: [2, 8, all]
  ranks_per_node: [1, 8]
  links: all-pairs
  # link_buffers: [host, gpu]  # needs a GPU-aware MPI

node:
  benchmarks: [system-info, gemm-flops, mem-bw, nccl-bw, ib-loopback, model-benchmarks, gpu-burn]
  collectives: {operations: [allreduce], nodes: [1, 8, all]}
  models: {names: [gpt2-large], precisions: bf16, modes: [data-parallel]}
  # loopback: {memory: [host, gpu]}  # shows GPUDirect faults; needs a perftest built with CUDA

# See docs/verdict.md.
accept:
  # These need no figures: what such hardware usually gives, the healthy nodes, an earlier campaign.
  - {against: reference}
  - {against: fleet, within: 10%}
  # - {against: results/last-month, within: 5%}
  # - {nodes_passing: 62}
  # Put the contract's figures in place of these, or delete them.
  - {benchmark: gemm-flops, metric: bf16_tc_flops, at_least: 600 TFLOP/s}
  - {benchmark: mem-bw, metric: h2d_bw, at_least: 50 GB/s}
  - {benchmark: ib-loopback, metric: ib_write_bw_8388608, at_least: 350 Gb/s}
  # - {benchmark: ib-loopback, metric: gpu_ib_write_bw_8388608, at_least: 350 Gb/s}
  - {benchmark: gpu-burn, metric: link_downed, at_most: 0}
