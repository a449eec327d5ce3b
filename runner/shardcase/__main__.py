"""`python -m shardcase`."""

from shardcase.cli import main

main()
