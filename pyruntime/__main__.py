"""`python -m pyruntime` is the `anyrt` command."""

import sys

from pyruntime.cli import main

sys.exit(main())
