"""A stand-in for `pulumi-resource-aws` that delegates to terraform-provider-aws."""

import base64
import json
import os
import tempfile
from importlib.metadata import version
from typing import Any

from google.protobuf import empty_pb2
from pulumi.runtime.proto import provider_pb2

from sandbox.aws import assets, diff, names
from sandbox.aws.terraform import Terraform, errors, pack, schema, steps, unpack
from sandbox.aws.values import proposed_state, to_pulumi, to_terraform
from sandbox.plugin import (
    UNKNOWN,
    PluginError,
    Provider,
    from_struct,
    is_secret,
    journal,
    rewrap_secrets,
    secret,
    serve,
    to_struct,
    type_of,
    unwrap_secrets,
)

# Credentials and endpoints are left out, so that no program can point the sandbox at AWS.
_SUPPORTED_SETTINGS = ("defaultTags", "ignoreTags", "allowedAccountIds", "forbiddenAccountIds")


class _Type:
    """One resource or data source type, and its values in both shapes."""

    def __init__(self, token: str, kind: str = "resource") -> None:
        self.name, self.fields = names.resolve(kind, token)
        self.shape = ["object", self.fields]
        self.name_attribute = names.name_attribute(self.name, self.fields)

    @classmethod
    def of(cls, request: Any) -> "_Type":
        return cls(type_of(request.urn))

    def key(self, attribute: str) -> str:
        return names.pulumi_name(attribute, self.fields)

    def state(self, properties: dict[str, Any]) -> Any:
        return to_terraform(unwrap_secrets(properties), self.shape)

    def config(self, inputs: dict[str, Any]) -> Any:
        return self.state({**inputs, "tagsAll": None} if "tags_all" in self.fields else inputs)

    def outputs(self, state: Any, private: bytes, like: dict[str, Any]) -> Any:
        """Returns Pulumi's outputs, with secrets and assets wherever `like` has them."""
        outputs = to_pulumi(state, self.shape)
        outputs |= {k: v for k, v in unwrap_secrets(like).items() if assets.is_asset(v)}
        for attribute, field in self.fields.items():
            key = self.key(attribute)
            original = like.get(key)
            # A set comes back in another order, so its secrets cannot be found by position.
            hidden = field["type"][0] == "set" and unwrap_secrets(original) != original
            if key in outputs and (field.get("sensitive") or hidden):
                outputs[key] = secret(outputs[key])
            elif key in outputs:
                outputs[key] = rewrap_secrets(outputs[key], original)
        if private:
            outputs["__meta"] = base64.b64encode(private).decode()
        return to_struct(outputs)


def _private(olds: dict[str, Any]) -> bytes:
    return base64.b64decode(olds.get("__meta", ""))


class AwsProvider(Provider):
    version = version("pulumi-aws")

    def Configure(self, request: Any, context: Any) -> Any:
        moto = os.environ.get("AWS_ENDPOINT_URL", "")
        if not moto.startswith("http://127.0.0.1:"):
            raise PluginError("this sandbox was started without AWS")
        arguments = unwrap_secrets(from_struct(request.args))
        self.region = arguments.get("region") or os.environ.get("AWS_REGION")
        if not self.region:
            raise PluginError("no region: set aws:region")
        settings = {
            key: json.loads(value) if isinstance(value, str) else value
            for key, value in arguments.items()
            if key in _SUPPORTED_SETTINGS
        }
        self.default_tags = settings.get("defaultTags", {}).get("tags", {})
        settings |= {
            "region": self.region,
            "skipMetadataApiCheck": "true",
            "s3UsePathStyle": True,
            "maxRetries": 4,
            # S3 Control puts the account in front of the host name, which only a proxy can serve.
            "endpoints": [{"s3control": "http://s3-control.invalid"}],
            "httpProxy": moto,
            "httpsProxy": moto,
            "noProxy": "127.0.0.1",
        }
        self.terraform = Terraform(tempfile.gettempdir())
        fields = schema("provider", "aws") or {}
        for block in ("default_tags", "ignore_tags"):
            fields[block]["single"] = True  # the provider's own schema does not say so
        config = to_terraform(settings, ["object", fields])
        self.terraform.call("Configure", terraform_version="1.11.0", config=pack(config))
        return super().Configure(request, context)

    def Check(self, request: Any, context: Any) -> Any:
        type_, olds = _Type.of(request), from_struct(request.olds)
        news = assets.with_hashes(from_struct(request.news))
        news["__defaults"] = []
        if type_.name_attribute:
            key = type_.key(type_.name_attribute)
            if key not in news and f"{key}Prefix" not in news:
                kept = olds.get(key) if key in olds.get("__defaults", []) else None
                news[key] = kept or names.generate_name(type_.name, request.urn, request.randomSeed)
                news["__defaults"] = [key]
        if type_.fields.get("region", {}).get("input"):
            news.setdefault("region", self.region)
        if "tags_all" in type_.fields and (tags := self._all_tags(news.get("tags", {}))):
            news["tagsAll"] = tags
        response = self.terraform.send(
            "ValidateResourceTypeConfig", type_name=type_.name, config=pack(type_.config(news))
        )
        failures = [provider_pb2.CheckFailure(reason=reason) for reason in errors(response)]
        return provider_pb2.CheckResponse(inputs=to_struct(news), failures=failures)

    def _all_tags(self, tags: Any) -> Any:
        if is_secret(tags):
            return secret(self._all_tags(tags["value"]))
        return tags if tags == UNKNOWN else self.default_tags | tags

    def _plan(self, type_: _Type, prior: Any, private: bytes, config: Any) -> Any:
        return self.terraform.call(
            "PlanResourceChange",
            type_name=type_.name,
            prior_state=pack(prior),
            proposed_new_state=pack(proposed_state(config, prior, type_.fields)),
            config=pack(config),
            prior_private=private,
        )

    def Diff(self, request: Any, context: Any) -> Any:
        type_ = _Type.of(request)
        olds, news = (unwrap_secrets(from_struct(s)) for s in (request.olds, request.news))
        prior = type_.state(olds)
        config = type_.config(diff.apply_ignore_changes(news, olds, request.ignoreChanges))
        plan = self._plan(type_, prior, _private(olds), config)
        planned = unpack(plan.planned_state)
        forcing = [tuple(steps(path)) for path in plan.requires_replace]
        differences = list(diff.changes(prior, planned, type_.shape))
        detailed, changed, replaces = {}, set(), set()
        for where, path, kind in differences:
            forces = where != ("id",) and any(where[: len(f)] == f[: len(where)] for f in forcing)
            # What AWS will compute afresh is a consequence of the change, not a part of it.
            recomputed = _value_at(planned, where) == UNKNOWN or (forcing and path[0] not in news)
            if recomputed and not forces and _value_at(config, where) in (None, []):
                continue
            wire_kind = provider_pb2.PropertyDiff.Kind.Value(f"{kind}_REPLACE" if forces else kind)
            detailed[diff.format_path(path)] = provider_pb2.PropertyDiff(kind=wire_kind)
            changed.add(str(path[0]))
            if forces:
                replaces.add(str(path[0]))
        # Two resources cannot share a name that the user chose.
        is_named = type_.name_attribute and type_.key(type_.name_attribute) in news
        goes_first = (is_named and not news.get("__defaults")) or type_.name in names.DELETED_FIRST
        response = provider_pb2.DiffResponse
        return response(
            changes=response.DIFF_SOME if differences else response.DIFF_NONE,
            diffs=sorted(changed),
            replaces=sorted(replaces),
            deleteBeforeReplace=bool(replaces and goes_first),
            detailedDiff=detailed,
            hasDetailedDiff=True,
        )

    def _apply(
        self, request: Any, olds: dict[str, Any], news: dict[str, Any], ignored: Any = ()
    ) -> tuple[Any, Any]:
        type_, plain = _Type.of(request), unwrap_secrets(news)
        for asset in filter(assets.is_asset, plain.values()):
            assets.write(asset)
        prior = type_.state(olds) if olds else None
        config = type_.config(diff.apply_ignore_changes(plain, unwrap_secrets(olds), ignored))
        plan = self._plan(type_, prior, _private(olds), config)
        state, private = unpack(plan.planned_state), _private(olds)
        if not request.preview:
            response = self.terraform.call(
                "ApplyResourceChange",
                type_name=type_.name,
                prior_state=pack(prior),
                planned_state=plan.planned_state,
                config=pack(config),
                planned_private=plan.planned_private,
            )
            state, private = unpack(response.new_state), response.private
            journal("update" if olds else "create", request.urn)
        return state, type_.outputs(state, private, news)

    def Create(self, request: Any, context: Any) -> Any:
        state, outputs = self._apply(request, {}, from_struct(request.properties))
        identifier = "" if request.preview else state.get("id") or state.get("arn") or "none"
        return provider_pb2.CreateResponse(id=identifier, properties=outputs)

    def Update(self, request: Any, context: Any) -> Any:
        olds, news = from_struct(request.olds), from_struct(request.news)
        _, outputs = self._apply(request, olds, news, request.ignoreChanges)
        return provider_pb2.UpdateResponse(properties=outputs)

    def Delete(self, request: Any, context: Any) -> Any:
        type_, olds = _Type.of(request), from_struct(request.properties)
        self.terraform.call(
            "ApplyResourceChange",
            type_name=type_.name,
            prior_state=pack(type_.state(olds)),
            planned_state=pack(None),
            config=pack(None),
            planned_private=_private(olds),
        )
        journal("delete", request.urn)
        return empty_pb2.Empty()

    def Read(self, request: Any, context: Any) -> Any:
        type_, olds = _Type.of(request), from_struct(request.properties)
        current, private = pack(type_.state(olds)), _private(olds)
        if "id" in type_.fields and "id" not in olds:  # `Resource.get`, rather than a refresh
            response = self.terraform.call(
                "ImportResourceState", type_name=type_.name, id=request.id
            )
            imported = response.imported_resources[0]
            current, private = imported.state, imported.private
        response = self.terraform.call(
            "ReadResource", type_name=type_.name, current_state=current, private=private
        )
        if (state := unpack(response.new_state)) is None:
            return provider_pb2.ReadResponse()
        outputs = type_.outputs(state, response.private, olds)
        return provider_pb2.ReadResponse(id=request.id, properties=outputs, inputs=request.inputs)

    def Invoke(self, request: Any, context: Any) -> Any:
        type_ = _Type(request.tok, "data")
        config = pack(type_.state(from_struct(request.args)))
        self.terraform.call("ValidateDataSourceConfig", type_name=type_.name, config=config)
        response = self.terraform.call("ReadDataSource", type_name=type_.name, config=config)
        result = to_pulumi(unpack(response.state), type_.shape)
        return provider_pb2.InvokeResponse(**{"return": to_struct(result)})


def _value_at(value: Any, where: diff.Steps) -> Any:
    for step in where:
        try:
            value = value if value == UNKNOWN else value[step]
        except (LookupError, TypeError):
            return None
    return value


if __name__ == "__main__":
    serve(AwsProvider())
