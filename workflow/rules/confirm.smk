# It has no input, so that a failed case cannot hold it up. It still comes after every case: it
# needs all hosts, and any case that can start goes first and takes one.
checkpoint suspects:
    output:
        adapter.suspected,
    log:
        f"{RESULTS}/suspects.log",
    priority: -1
    localrule: True
    resources:
        hosts=adapter.all_hosts(),
    shell:
        command(f"suspects {RESULTS}")


# A later reading of a suspect case. Under SLURM, those of one node share a `node_batch`.
rule confirm:
    input:
        needs("confirm"),
    output:
        f"{RESULTS}/confirm/{{case}}/result.json",
    log:
        f"{RESULTS}/confirm/{{case}}/{JOB_LOG}",
    resources:
        **asks("confirm"),
    shell:
        MEASURE
