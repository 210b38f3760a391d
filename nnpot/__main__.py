"""``python -m nnpot``."""

from nnpot.cli.main import main

main()
