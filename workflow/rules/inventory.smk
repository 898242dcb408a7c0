rule inventory:
    input:
        needs("inventory"),
    output:
        f"{RESULTS}/inventory/{{case}}/result.json",
    resources:
        machine=1,
    shell:
        MEASURE
