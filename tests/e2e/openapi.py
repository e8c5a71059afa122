"""Writes docs/openapi.yaml from a running node's routes and the comments in the protos.

FLOTILLA_BINARY=build/flotilla python tests/e2e/openapi.py
"""

import json
import tempfile
from pathlib import Path

import yaml
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from grpc_tools import protoc

from harness import ROOT, Cluster, admin_pb2

PATH = ROOT / "docs/openapi.yaml"
ADMIN = admin_pb2.DESCRIPTOR.services_by_name["Admin"]

INTRODUCTION = (
    "The Admin service as JSON. A response has every field, except the unset members of a oneof. "
    "Later releases may add fields and enum values."
)
FIXED_SCHEMAS = {
    "Count": {
        "description": "A number, or beyond 2^53 its digits.",
        "type": ["integer", "string"],
        "minimum": 0,
        "pattern": "^[0-9]+$",
    },
    "Id": {"type": "string", "pattern": "^[0-9a-f]{16}$"},
    "Bytes": {
        "description": "A string if they are UTF-8.",
        "type": ["string", "object"],
        "properties": {"base64": {"type": "string"}},
    },
    "Failure": {
        "type": "object",
        "properties": {
            "error": {
                "type": "object",
                "properties": {"reason": {"type": "string"}, "message": {"type": "string"}},
            }
        },
    },
}
TIMEOUT = {
    "name": "timeout",
    "in": "query",
    "description": "How long the call may take, up to `1m`.",
    "schema": {"type": "string", "default": "10s"},
}


def refer(name, section="schemas"):
    return {"$ref": f"#/components/{section}/{name}"}


SCALARS = {
    Field.TYPE_BOOL: {"type": "boolean"},
    Field.TYPE_STRING: {"type": "string"},
    Field.TYPE_UINT32: {"type": "integer", "minimum": 0},
    Field.TYPE_FLOAT: {"type": "number"},
    Field.TYPE_DOUBLE: {"type": "number"},
    Field.TYPE_UINT64: refer("Count"),
    Field.TYPE_FIXED64: refer("Id"),
    Field.TYPE_BYTES: refer("Bytes"),
}


def read_comments():
    """By name, such as `Group` and `Group.leader`."""
    with tempfile.NamedTemporaryFile() as output:
        options = ["--include_source_info", "--include_imports", f"-o{output.name}"]
        assert not protoc.main(["protoc", f"-I{ROOT}/proto", *options, ADMIN.file.name])
        files = FileDescriptorSet.FromString(output.read()).file
    comments = {}
    for file in files:
        for location in file.source_code_info.location:
            if text := " ".join(location.leading_comments.split()):
                part, names = file, []
                for number, index in zip(location.path[::2], location.path[1::2], strict=False):
                    part = getattr(part, part.DESCRIPTOR.fields_by_number[number].name)[index]
                    names.append(part.name)
                comments[".".join(names)] = text
    return comments


def as_json(schema):
    return {"application/json": {"schema": schema}}


class Description:
    def __init__(self):
        self.comments = read_comments()
        self.schemas = dict(FIXED_SCHEMAS)

    def explain(self, *names):
        text = self.comments.get(".".join(names))
        return {"description": text} if text else {}

    def describe_enum(self, enum):
        prefix = enum.values[0].name.removesuffix("UNSPECIFIED")
        words = [value.name.removeprefix(prefix).lower() for value in enum.values]
        self.schemas[enum.name] = self.explain(enum.name) | {"type": "string", "enum": words}
        return refer(enum.name)

    def describe_field(self, field):
        if field.message_type:
            schema = self.describe_message(field.message_type)
            schema = schema if field.is_repeated else {"anyOf": [schema, {"type": "null"}]}
        else:
            schema = self.describe_enum(field.enum_type) if field.enum_type else SCALARS[field.type]
        return {"type": "array", "items": schema} if field.is_repeated else schema

    def describe_fields(self, message, fields):
        properties = {
            field.name: self.explain(message.name, field.name) | self.describe_field(field)
            for field in fields
        }
        return self.explain(message.name) | {"type": "object", "properties": properties}

    def describe_message(self, message):
        self.schemas[message.name] = self.describe_fields(message, message.fields)
        return refer(message.name)

    def describe_route(self, route):
        method = ADMIN.methods_by_name[route["call"]]
        request = method.input_type
        parameters, fields = [refer("timeout", "parameters")], list(request.fields)
        if route["field"]:
            named = request.fields_by_name[route["field"]]
            given = named.containing_oneof.fields if named.containing_oneof else [named]
            fields = [field for field in fields if field not in given]
            schema = SCALARS[named.type]
            parameters.append({"name": "name", "in": "path", "required": True, "schema": schema})
        words = route["path"].split("/")[2:]
        operation = {
            "operationId": "_".join([route["method"].lower(), *(w.strip("{}") for w in words)]),
            "summary": f"Admin.{method.name}",
            **self.explain("Admin", method.name),
            "parameters": parameters,
        }
        if route["method"] == "POST":
            operation["requestBody"] = {"content": as_json(self.describe_fields(request, fields))}
        else:
            parameters += [
                {"name": field.name, "in": "query", "schema": self.describe_field(field)}
                | self.explain(request.name, field.name)
                for field in fields
                if not field.message_type
            ]
        content = as_json(self.describe_message(method.output_type))
        operation["responses"] = {
            "200": {"description": "Success.", "content": content},
            "default": refer("Failure", "responses"),
        }
        return operation


def describe(routes):
    description, paths = Description(), {}
    for route in routes:
        operation = description.describe_route(route)
        paths.setdefault(route["path"], {})[route["method"].lower()] = operation
    failure = {"description": "The reason is as in gRPC.", "content": as_json(refer("Failure"))}
    document = {
        "openapi": "3.1.0",
        "info": {"title": "Flotilla", "version": "1", "description": INTRODUCTION},
        "security": [{}, {"basic": []}, {"bearer": []}, {"certificate": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {
                "basic": {"type": "http", "scheme": "basic"},
                "bearer": {"type": "http", "scheme": "bearer"},
                "certificate": {"type": "mutualTLS"},
            },
            "parameters": {"timeout": TIMEOUT},
            "responses": {"Failure": failure},
            "schemas": dict(sorted(description.schemas.items())),
        },
    }
    return json.loads(json.dumps(document))  # Without shared parts, which YAML would alias.


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, Cluster(Path(directory), 1) as cluster:
        cluster.start()
        served = describe(json.loads(cluster[0].http_get("/v1")[1])["routes"])
    text = yaml.safe_dump(served, sort_keys=False, default_flow_style=None, width=96)
    PATH.write_text(f"# Made by tests/e2e/openapi.py.\n{text}")
