# Inside the SLURM, PBS or LSF job that you hold. This resource tells Seatrial so.
resources:
  in_allocation: 1
# A job here only supervises a launcher, so this is the most cases that run at once.
cores: 64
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
