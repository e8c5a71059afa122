/* Walks a JSON object by a message's field descriptors. */
#include "server/json/filling.h"

#include "base/quantity.h"
#include "rpc/wire/fields.h"

const char *filling_get_text(const json_t *json)
{
    const char *text = json_string_value(json);
    return text != NULL && strlen(text) == json_string_length(json) ? text : NULL;
}

bool filling_read_unsigned(const json_t *json, uint64_t *number)
{
    if (json_is_integer(json)) {
        *number = (uint64_t)json_integer_value(json);
        return json_integer_value(json) >= 0;
    }
    const char *text = filling_get_text(json);
    return text != NULL && quantity_parse_unsigned(text, number);
}

bool filling_expect(const struct filling *filling, bool is_sound,
                    const ProtobufCFieldDescriptor *field, const char *form)
{
    return is_sound || status_fail(filling->status, REASON_INVALID_ARGUMENT, "`%s` must be %s",
                                   field->name, form);
}

static ProtobufCMessage *read_message(const struct filling *filling,
                                      const ProtobufCMessageDescriptor *type, json_t *object,
                                      int depth);

static bool read_value(const struct filling *filling, const ProtobufCFieldDescriptor *field,
                       json_t *json, int depth, union field_value *value)
{
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        return filling_expect(filling, json_is_object(json), field, "an object") &&
               (value->message = read_message(filling, field->descriptor, json, depth + 1)) != NULL;
    }
    if (field->type == PROTOBUF_C_TYPE_STRING) {
        const char *text = filling_get_text(json);
        value->text = text != NULL ? arena_string(filling->arena, text) : NULL;
        return filling_expect(filling, text != NULL, field, "a string without a NUL");
    }
    return filling->read_value(filling, field, json, value);
}

static bool read_field(const struct filling *filling, ProtobufCMessage *message,
                       const ProtobufCFieldDescriptor *field, json_t *json, int depth)
{
    char *place = (char *)message + field->offset;
    void *quantifier = (char *)message + field->quantifier_offset;
    size_t size = field_get_value_size(field);
    bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED && json_is_array(json);
    size_t count = is_list ? json_array_size(json) : 1;
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        if (!filling_expect(filling, is_list || filling->takes_item_for_list, field, "a list")) {
            return false;
        }
        char *items = arena_zeroed(filling->arena, count, size);
        memcpy(place, (const void *)&items, sizeof items);
        *(size_t *)quantifier = count;
        place = items;
    } else if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
        uint32_t *chosen = quantifier;
        if (*chosen != 0) {
            return status_fail(
                filling->status, REASON_INVALID_ARGUMENT, "`%s` and `%s` exclude each other",
                field->name,
                protobuf_c_message_descriptor_get_field(message->descriptor, *chosen)->name);
        }
        *chosen = field->id;
    }
    for (size_t i = 0; i < count; i++) {
        union field_value value;
        if (!read_value(filling, field, is_list ? json_array_get(json, i) : json, depth, &value)) {
            return false;
        }
        memcpy(place + i * size, &value, size);
    }
    return true;
}

static ProtobufCMessage *read_message(const struct filling *filling,
                                      const ProtobufCMessageDescriptor *type, json_t *object,
                                      int depth)
{
    if (depth > FIELDS_MAX_DEPTH) {
        status_fail(filling->status, REASON_INVALID_ARGUMENT, "%s is nested too deeply",
                    type->short_name);
        return NULL;
    }
    ProtobufCMessage *message = message_create(type, filling->arena);
    const char *name = NULL;
    json_t *json = NULL;
    json_object_foreach(object, name, json)
    {
        const ProtobufCFieldDescriptor *field = NULL;
        if (!filling->find_field(filling, type, name, &field) ||
            (field != NULL && !json_is_null(json) &&
             !read_field(filling, message, field, json, depth))) {
            return NULL;
        }
    }
    return message;
}

ProtobufCMessage *filling_read(const struct filling *filling,
                               const ProtobufCMessageDescriptor *type, json_t *object)
{
    return read_message(filling, type, object, 1);
}
