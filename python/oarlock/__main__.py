import sys

from oarlock._cli.main import main

sys.exit(main())
