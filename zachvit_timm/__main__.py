"""`python -m zachvit_timm`, which is how launchers start the command in several processes."""

import sys

from .cli.main import main

sys.exit(main())
