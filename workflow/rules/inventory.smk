rule inventory:
    input:
        needs("inventory"),
    output:
        f"{RESULTS}/inventory/{{case}}/result.json",
    priority: 2
    resources:
        **asks("inventory"),
    shell:
        MEASURE
