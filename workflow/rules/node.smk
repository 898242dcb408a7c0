# All nodes at once, before the cases that would each leave some of them idle.
rule node_benchmark:
    input:
        needs("node"),
    output:
        f"{RESULTS}/node/{{case}}/result.json",
    priority: 1
    resources:
        **asks("node"),
    shell:
        MEASURE


rule node_batch:
    input:
        needs("batches"),
    output:
        f"{RESULTS}/batches/{{case}}/{DONE}",
    priority: 1
    resources:
        **asks("batches"),
    shell:
        "{SEATRIAL} batch $(dirname {output})"
