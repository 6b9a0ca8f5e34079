"""`python -m soac`."""

from soac.cli import main

main(prog_name="soac")
