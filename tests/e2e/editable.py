"""A stack whose settings a test changes one edit after another."""

from pulumi_ray.core.data import without_nulls
from tests.support import changed


class EditableStack:
    """Edits name their paths from `prefix` on. `config` is the stack's other configuration."""

    def __init__(self, stack, settings, prefix="kubernetes.", config=()):
        self.stack, self.settings = stack, settings
        self._prefix, self._config = prefix, dict(config)
        self.edit({})

    def edit(self, changes):
        """Sets each dotted path to its value, or removes it for None. Returns the stack."""
        edits = {self._prefix + path: value for path, value in dict(changes).items()}
        self.settings = without_nulls(changed(self.settings, edits))
        self.stack.configure({**self._config, "ray:environment": self.settings})
        return self.stack

    def up(self, changes=()):
        return self.edit(changes).up()
