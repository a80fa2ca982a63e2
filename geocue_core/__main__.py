import sys

from geocue_core.cli.main import main

sys.exit(main())
