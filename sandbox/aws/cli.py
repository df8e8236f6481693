"""Runs the real AWS CLI, which is downloaded on first use since few stacks need it."""

import os
import sys

from sandbox.tools import conda_env

if __name__ == "__main__":
    program = conda_env("awscli", "awscli==2.36.47") / "bin" / "aws"
    os.execv(program, [str(program), *sys.argv[1:]])
