"""`python -m modelkiln` is the `kiln` command, for an environment whose scripts are not on the PATH."""

import os
import sys

from ._command import find_kiln

if __name__ == "__main__":
    os.execv(find_kiln(), ["kiln", *sys.argv[1:]])
