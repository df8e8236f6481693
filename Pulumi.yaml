name: ray
description: A Ray environment, deployed from one stack file.
runtime:
  name: python
  options:
    virtualenv: .venv
main: stacks/
stackConfigDir: stacks
