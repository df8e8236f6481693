"""Tries to launch each group at `min: 0` with a dry run, since no real launch would try it.

The request goes through Ray's own provider and our extension of it, so that it is the one that a
real launch sends, under the same role.
"""

# mypy: disable-error-code="no-untyped-call"

import collections
import copy
import threading
import time
import uuid
from collections.abc import Callable
from typing import Any

from ray.autoscaler import tags
from ray.autoscaler._private.util import hash_launch_conf

from ..shared.report import Failure
from . import quotas
from .failures import THROTTLED, FailureStreak, GroupAttempts, lacks_capacity
from .launches import NOT_IN_THE_ZONE, NodeConfig, as_launch_error, choices
from .metadata import ClusterConfig, metadata_of

STEP = "launch an instance, as a dry run"
_WOULD_SUCCEED = "DryRunOperation"
# A new role or policy takes seconds to apply. A failure that lasts is tried less often.
_QUICK_TRIES, _QUICK_SECONDS, _SLOW_SECONDS = 30, 10, 60


class DryRuns:
    def __init__(self, config: ClusterConfig) -> None:
        self._config = config
        self._unproven = {
            name: FailureStreak[Failure]()
            for name, node_type in config["available_node_types"].items()
            if node_type.get("max_workers") and not node_type.get("min_workers")
            if name != config["head_node_type"]
        }

    def is_unproven(self, group: str) -> bool:
        return group in self._unproven

    def failure(self, group: str) -> Failure | None:
        """Return a failure only once it has outlasted the time that IAM takes to apply a change."""
        streak = self._unproven.get(group)
        return streak.persistent if streak else None

    def start(self, base: type, extend: Callable[..., type]) -> None:
        """Try until every group has passed, beside the autoscaler's rounds."""
        if self._unproven:
            provider = self.provider(base, extend)
            threading.Thread(target=self._run, args=[provider], daemon=True).start()

    def provider(self, base: type, extend: Callable[..., type]) -> Any:
        """Return a node provider that launches nothing, given Ray's and `extend_provider`."""

        class DryProvider(base):  # type: ignore[misc]
            def create_node(self, node_config: NodeConfig, tags: Any, count: int) -> Any:
                try:
                    super().create_node(node_config | {"DryRun": True}, tags, count)
                except Exception as error:
                    if as_launch_error(error).category != _WOULD_SUCCEED:
                        raise
                return {_WOULD_SUCCEED: None}

        extended = extend(
            DryProvider, attempts=collections.defaultdict(GroupAttempts), fallbacks={}
        )
        return extended(self._config["provider"], self._config["cluster_name"])

    def _run(self, provider: Any) -> None:
        tries = 0
        while not self.run_once(provider):
            tries += 1
            time.sleep(_QUICK_SECONDS if tries < _QUICK_TRIES else _SLOW_SECONDS)

    def run_once(self, provider: Any) -> bool:
        """Try the groups that have not passed yet. Return whether all now have."""
        for name, streak in [*self._unproven.items()]:
            if failure := self._try_group(provider, name):
                streak.add(failure)
            else:
                del self._unproven[name]
        return not self._unproven

    def _try_group(self, provider: Any, name: str) -> Failure | None:
        first = self._config["available_node_types"][name]["node_config"]
        fallback = metadata_of(self._config).get("fallbacks", {}).get(name)
        for choice in choices(first, fallback):
            try:
                provider.create_node(copy.deepcopy(choice), self._tags(name, first), 1)
            except Exception as error:
                refusal = as_launch_error(error)
                code, is_fallback = refusal.category, choice is not first
                # Capacity and quotas come and go, and say nothing against the request.
                is_passing = lacks_capacity(code) or quotas.is_quota(code)
                if not (is_passing or (is_fallback and code == NOT_IN_THE_ZONE)):
                    message = refusal.description.partition(" Encoded authorization failure")[0]
                    detail = f"{code}, for {choice['InstanceType']}: {message}"
                    return Failure(step=STEP, detail=detail, lacks_capacity=code == THROTTLED)
        return None

    def _tags(self, name: str, node_config: NodeConfig) -> dict[str, str]:
        """Return the tags that Ray's autoscaler gives a new worker, which a policy may ask for."""
        return {
            tags.TAG_RAY_NODE_NAME: f"ray-{self._config['cluster_name']}-worker",
            tags.TAG_RAY_NODE_KIND: tags.NODE_KIND_WORKER,
            tags.TAG_RAY_NODE_STATUS: tags.STATUS_UNINITIALIZED,
            tags.TAG_RAY_LAUNCH_CONFIG: hash_launch_conf(node_config, self._config["auth"]),
            tags.TAG_RAY_LAUNCH_REQUEST: str(uuid.uuid4()),
            tags.TAG_RAY_USER_NODE_TYPE: name,
        }
