# The vectors can be made again, so this keeps only the exact neighbours of the queries.
rule generate_vectors:
    input:
        needs("vectordb"),
    output:
        f"{RESULTS}/vectordb/{{case}}/manifest.json",
    wildcard_constraints:
        case="generate-[^/]+",
    resources:
        **asks("vectordb"),
    shell:
        MEASURE


rule load_vectors:
    input:
        needs("vectordb"),
    output:
        f"{RESULTS}/vectordb/{{case}}/manifest.json",
    wildcard_constraints:
        case="load-[^/]+",
    resources:
        **asks("vectordb"),
    shell:
        MEASURE


rule build_index:
    input:
        needs("vectordb"),
    output:
        f"{RESULTS}/vectordb/{{case}}/manifest.json",
    wildcard_constraints:
        case="index-[^/]+",
    resources:
        **asks("vectordb"),
    shell:
        MEASURE


rule search_vectors:
    input:
        needs("vectordb"),
    output:
        f"{RESULTS}/vectordb/{{case}}/result.json",
    resources:
        **asks("vectordb"),
    shell:
        MEASURE
