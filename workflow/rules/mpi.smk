rule mpi_sweep:
    input:
        needs("mpi"),
    output:
        f"{RESULTS}/mpi/{{case}}/result.json",
    resources:
        machine=1,
    shell:
        MEASURE
