rule node_benchmark:
    input:
        needs("node"),
    output:
        f"{RESULTS}/node/{{case}}/result.json",
    resources:
        machine=1,
    shell:
        MEASURE
