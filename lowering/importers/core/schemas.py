"""Protobuf classes from tables of field numbers, so that no format needs generated code."""

from collections.abc import Mapping
from types import SimpleNamespace

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
Numbered = Mapping[int, str]


def message_classes(
    package: str,
    messages: Mapping[str, Numbered],
    enums: Mapping[str, Numbered] | None = None,
    syntax: str = "proto3",
) -> SimpleNamespace:
    """A class for each message, as an attribute of the result.

    A field is "TYPE name", "repeated TYPE name", "map KEY TYPE name" or "oneof GROUP TYPE name":

        message_classes("demo", {"Node": {1: "string op", 5: "map string Value attr"}, ...})
    """
    enums = enums or {}
    file = descriptor_pb2.FileDescriptorProto(
        name=f"{package}.proto", package=package, syntax=syntax
    )

    def add(message: descriptor_pb2.DescriptorProto, number: int, kind: str, name: str) -> _Field:
        field = message.field.add(name=name, number=number, label=_Field.LABEL_OPTIONAL)
        if kind in enums or kind.split(".")[0] in messages:
            field.type = _Field.TYPE_ENUM if kind in enums else _Field.TYPE_MESSAGE
            field.type_name = f".{package}.{kind}"
        else:
            field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
        return field

    for name, values in enums.items():
        enum = file.enum_type.add(name=name)
        for number, value in values.items():
            enum.value.add(name=value, number=number)
    for owner, fields in messages.items():
        message = file.message_type.add(name=owner)
        for number, text in fields.items():
            match text.split():
                case ["repeated", kind, name]:
                    add(message, number, kind, name).label = _Field.LABEL_REPEATED
                case ["map", key, kind, name]:
                    entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
                    entry.options.map_entry = True
                    add(entry, 1, key, "key")
                    add(entry, 2, kind, "value")
                    field = add(message, number, f"{owner}.{entry.name}", name)
                    field.label = _Field.LABEL_REPEATED
                case ["oneof", group, kind, name]:
                    if group not in (groups := [each.name for each in message.oneof_decl]):
                        groups.append(message.oneof_decl.add(name=group).name)
                    add(message, number, kind, name).oneof_index = groups.index(group)
                case words:
                    add(message, number, *words)
    # A pool of its own keeps these apart from the classes of an installed framework.
    classes = message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
    return SimpleNamespace(**{name: classes[f"{package}.{name}"] for name in messages})
