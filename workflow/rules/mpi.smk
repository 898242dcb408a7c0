rule mpi_sweep:
    input:
        needs("mpi"),
    output:
        f"{RESULTS}/mpi/{{case}}/result.json",
    resources:
        **asks("mpi"),
    shell:
        MEASURE
