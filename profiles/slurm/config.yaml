# The account, the partition and the like are in the campaign file, under cluster.slurm.
executor: slurm
jobs: 256
# The longest time between two questions to SLURM. Lengthen it on a busy controller.
seconds-between-status-checks: 3
# Seatrial submits its cases itself. These three are for the jobs of your own rules, if you have any.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 1
slurm-no-requeue: true
# Without source-cache, which is in a home folder that may be read-only.
shared-fs-usage: [persistence, input-output, software-deployment, sources, storage-local-copies]
latency-wait: 60
keep-going: true
# Specs and fingerprints decide what reruns. An edited rule must not repeat days of work.
rerun-triggers: mtime
# Jobs are few and take whole nodes, so there is nothing for a solver to optimize.
scheduler: greedy
# Outputs are written whole or not at all, so one that exists after a crash is good.
ignore-incomplete: true
keep-incomplete: true
# The driver holds a lock of its own, which a crash cannot leave behind.
nolock: true
