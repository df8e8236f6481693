import sys

from pulumi_ray.cli import main

sys.exit(main())
