"""`zachvit bench` for `accelerate launch`: each process takes whole runs. It has the command's options.

accelerate launch --multi_gpu benchmarks/sweep.py hzach-vit --out runs --push-to NAMESPACE
"""

import sys

from zachvit_timm.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["bench", *sys.argv[1:]]))
