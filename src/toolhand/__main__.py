"""`python -m toolhand`."""

import os
import sys

if __name__ == "__main__":
    # With -m the current folder comes first, where a user's random.py would replace the standard library's.
    if sys.path[0] == os.getcwd():
        del sys.path[0]

    from toolhand.cli import main

    main(prog_name="toolhand")
