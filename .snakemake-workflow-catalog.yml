usage:
  mandatory-flags:
    desc: The profile chooses where cases run, `local` for this machine or ssh and `slurm` for SLURM.
    flags: "--profile local"
  software-stack-deployment:
    conda: false
    apptainer: false
    apptainer+conda: false
  report: false
