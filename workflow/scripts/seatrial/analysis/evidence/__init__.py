"""The pieces of a finding's evidence, which `finding_evidence.py` puts together."""
