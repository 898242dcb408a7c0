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
    resources:
        **asks("storage"),
    shell:
        MEASURE
