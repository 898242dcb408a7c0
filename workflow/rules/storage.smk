rule datasize:
    input:
        needs("storage"),
    output:
        f"{RESULTS}/storage/{{case}}/datasize.json",
    localrule: True
    resources:
        **asks("storage"),
    shell:
        MEASURE


# The output is a manifest, never the dataset: Snakemake deletes outputs before a rerun.
rule datagen:
    input:
        needs("storage"),
    output:
        f"{RESULTS}/storage/{{case}}/manifest.json",
    resources:
        **asks("storage"),
    shell:
        MEASURE


rule training:
    input:
        needs("storage"),
    output:
        f"{RESULTS}/storage/{{case}}/result.json",
    priority: urgency("storage")
    resources:
        **asks("storage"),
    shell:
        MEASURE


rule checkpointing:
    input:
        needs("storage"),
    output:
        f"{RESULTS}/storage/{{case}}/result.json",
    wildcard_constraints:
        case="llama[^/]+",
    priority: urgency("storage")
    resources:
        **asks("storage"),
    shell:
        MEASURE


# One job, since each probe depends on the last. It keeps finished probes in its own folder.
rule capacity_search:
    input:
        needs("storage"),
    output:
        f"{RESULTS}/storage/{{case}}/result.json",
    wildcard_constraints:
        case="[^/]+-search[^/]*",
    resources:
        **asks("storage"),
    shell:
        MEASURE


rule set_of_runs:
    input:
        needs("storage"),
    output:
        f"{RESULTS}/storage/{{case}}/result.json",
    wildcard_constraints:
        case="[^/]+-set",
    localrule: True
    resources:
        **asks("storage"),
    shell:
        MEASURE


ruleorder: set_of_runs > capacity_search > checkpointing > training
