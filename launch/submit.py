"""The same as `gcp-train submit`."""

import sys

from gcp_train.cli.main import main

if __name__ == "__main__":
    main(["submit", *sys.argv[1:]])
