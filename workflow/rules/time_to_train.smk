rule fields:
    input:
        needs("time_to_train"),
    output:
        f"{RESULTS}/time_to_train/{{case}}/manifest.json",
    resources:
        **asks("time_to_train"),
    shell:
        MEASURE


rule train_to_target:
    input:
        needs("time_to_train"),
    output:
        f"{RESULTS}/time_to_train/{{case}}/result.json",
    resources:
        **asks("time_to_train"),
    shell:
        MEASURE


rule score:
    input:
        needs("time_to_train"),
    output:
        f"{RESULTS}/time_to_train/{{case}}/result.json",
    wildcard_constraints:
        case="[^/]+-set",
    localrule: True
    resources:
        **asks("time_to_train"),
    shell:
        MEASURE


ruleorder: score > train_to_target
