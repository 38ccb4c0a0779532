"""`python -m inferna`."""

import sys

from .cli import main

sys.exit(main())
