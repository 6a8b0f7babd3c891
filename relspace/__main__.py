import sys

from relspace.apps.cli import main

sys.exit(main())
