name: team
description: A team's Ray cluster, on what the platform stack has installed.
runtime: python
config:
  platform_stack:
    description: The platform's stack, such as organization/platform/dev.
    type: string
  team:
    description: One of the platform's teams.
    type: string
    default: vision
