# All nodes at once, before the cases that would each leave some of them idle.
rule node_benchmark:
    input:
        needs("node"),
    output:
        f"{RESULTS}/node/{{case}}/result.json",
    log:
        f"{RESULTS}/node/{{case}}/{JOB_LOG}",
    priority: 1
    resources:
        **asks("node"),
    shell:
        MEASURE


# Cases that share a job: groups of nodes side by side, or under SLURM the benchmarks of one node.
rule node_batch:
    input:
        needs("batches"),
    output:
        f"{RESULTS}/batches/{{case}}/{DONE}",
    log:
        f"{RESULTS}/batches/{{case}}/{JOB_LOG}",
    priority: 1
    resources:
        **asks("batches"),
    shell:
        command("batch $(dirname {output})")
