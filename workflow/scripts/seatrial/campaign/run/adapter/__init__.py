"""The only code that knows Snakemake's internals. The rules get all that they need from it."""
