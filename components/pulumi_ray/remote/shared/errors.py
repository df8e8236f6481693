"""The errors of the agent and the Lambda, which cannot import the package's own."""


class RemoteError(Exception):
    """Its message is all that the user needs, so it is shown with no traceback."""


class NodeError(RemoteError):
    """A node's container, volumes, files or secrets cannot be set up."""


class StepError(RemoteError):
    """A step of the head's agent has failed."""


class LaunchError(RemoteError):
    """A worker cannot be launched. Ray's error for a refusal by EC2 has the same attributes."""

    def __init__(self, category: str, description: str) -> None:
        super().__init__(description)
        self.category, self.description = category, description


class NotReadyError(RemoteError):
    """A cluster has failed, or has not become ready within the Lambda's time limit."""
