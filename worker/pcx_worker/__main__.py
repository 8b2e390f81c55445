import sys

from pcx_worker.cli import main

sys.exit(main())
