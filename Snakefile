include: "workflow/Snakefile"


# `include` drops the default target of the file that it includes.
workflow.default_target = "all"
