"""The tree of errors. The command turns each into an exit status, and Pulumi prints a refusal."""


class PulumiRayError(Exception):
    """What went wrong, and what to do about it."""

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(f"{message} {fix}".rstrip())
        self.message, self.fix = message, fix


class InputError(PulumiRayError):
    """A file, a setting or an argument cannot be used."""


class InvalidValueError(InputError, ValueError):
    """One value is invalid. pydantic collects this error, since it is a ValueError.

    A validator does not know its value's path. The message is printed unchanged after that path,
    so give it a subject of its own: "The value 5 is...", "This key is...".
    """


class YamlError(InputError):
    """A YAML file or text cannot be read at all."""

    def __init__(self, message: str, fix: str, line: int | None = None) -> None:
        super().__init__(message, fix)
        self.line = line


class ExternalError(PulumiRayError):
    """Another program, an API or a cluster failed or did not answer."""


class CommandError(PulumiRayError):
    """Why a command cannot do its work, on one line."""

    def __init__(self, cause: object, fix: str) -> None:
        super().__init__(f"{' '.join(str(cause).split()).rstrip('.')}.", fix)
