"""`python -m bootstrap setup` or `bundle`. make hands over its variables in the environment."""

import os
import sys

from bootstrap.errors import exit_on_error
from bootstrap.make_bundle import make_bundle
from bootstrap.make_setup import make_setup

COMMANDS = {"setup": make_setup, "bundle": make_bundle}

if len(sys.argv) != 2 or sys.argv[1] not in COMMANDS:
    sys.exit("error: use `make setup` or `make bundle`, as docs/install.md describes.")
with exit_on_error():
    COMMANDS[sys.argv[1]](os.environ)
