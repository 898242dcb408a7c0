# On the machine that drives the campaign, because compute nodes are often offline.
rule fetch:
    input:
        needs("inference"),
    output:
        f"{RESULTS}/inference/{{case}}/manifest.json",
    localrule: True
    resources:
        **asks("inference"),
    shell:
        MEASURE


rule inference:
    input:
        needs("inference"),
    output:
        f"{RESULTS}/inference/{{case}}/result.json",
    priority: 1
    resources:
        **asks("inference"),
    shell:
        MEASURE
