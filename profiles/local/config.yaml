cores: all
keep-going: true
# Jobs take the machine one at a time, so there is nothing for a solver to optimize.
scheduler: greedy
# Outputs are written whole or not at all, so one that exists after a crash is good.
ignore-incomplete: true
