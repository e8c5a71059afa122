/* Walks a JSON object by a message's field descriptors. */
#include "server/http/request_json.h"

#include "base/macros.h"
#include "base/quantity.h"
#include "rpc/wire/text.h"
#include "server/cli/message_json.h"
#include "server/cli/spelling.h"
#include "server/cli/text.h"

enum { MAX_SHOWN_NAME_BYTES = 60, HEX_ID_DIGITS = 16 };

union value {
    uint32_t u32;
    uint64_t u64;
    protobuf_c_boolean truth;
    int choice;
    char *text;
    ProtobufCBinaryData bytes;
    ProtobufCMessage *message;
};

static struct slice get_bytes(const json_t *string)
{
    return slice_make(json_string_value(string), json_string_length(string));
}

/* NULL unless it is a string without a NUL. */
static const char *get_text(const json_t *json)
{
    const char *text = json_string_value(json);
    return text != NULL && strlen(text) == json_string_length(json) ? text : NULL;
}

static bool read_unsigned(const json_t *json, uint64_t *number)
{
    if (json_is_integer(json)) {
        *number = (uint64_t)json_integer_value(json);
        return json_integer_value(json) >= 0;
    }
    return get_text(json) != NULL && quantity_parse_unsigned(get_text(json), number);
}

static bool read_hex_id(const char *text, uint64_t *id)
{
    if (text == NULL || strlen(text) != HEX_ID_DIGITS ||
        strspn(text, "0123456789abcdefABCDEF") != HEX_ID_DIGITS) {
        return false;
    }
    *id = strtoull(text, NULL, 16);
    return true;
}

static bool read_truth(const json_t *json, protobuf_c_boolean *truth)
{
    const char *text = get_text(json) != NULL ? get_text(json) : "";
    *truth = json_is_true(json) || strcmp(text, "true") == 0;
    return *truth || json_is_false(json) || strcmp(text, "false") == 0;
}

static bool read_bytes(const json_t *json, struct arena *arena, ProtobufCBinaryData *bytes)
{
    if (json_is_string(json)) {
        *bytes = slice_to_field(arena_copy(arena, get_bytes(json)));
        return true;
    }
    const json_t *encoded = json_object_get(json, "base64");
    struct buffer decoded = {0};
    bool is_sound = json_object_size(json) == 1 && json_is_string(encoded) &&
                    rpc_text_append_base64_decoded(&decoded, get_bytes(encoded));
    *bytes = slice_to_field(arena_copy(arena, buffer_slice(&decoded)));
    buffer_free(&decoded);
    return is_sound;
}

static bool expect(bool is_sound, const ProtobufCFieldDescriptor *field, const char *form,
                   struct status *status)
{
    return is_sound ||
           status_fail(status, REASON_INVALID_ARGUMENT, "`%s` must be %s", field->name, form);
}

static bool read_choice(const ProtobufCFieldDescriptor *field, const char *text,
                        struct arena *arena, int *choice, struct status *status)
{
    const ProtobufCEnumDescriptor *type = field->descriptor;
    struct buffer form = {0};
    for (unsigned i = 0; i < type->n_values; i++) {
        const char *name = message_json_name_enum(type, type->values[i].value, arena);
        if (text != NULL && strcmp(name, text) == 0) {
            *choice = type->values[i].value;
            buffer_free(&form);
            return true;
        }
        buffer_append_format(&form, "%s %s", i == 0 ? "one of" : ",", name);
    }
    expect(false, field, (const char *)form.data, status);
    buffer_free(&form);
    return false;
}

static bool read_value(const ProtobufCFieldDescriptor *field, json_t *json, struct arena *arena,
                       union value *value, struct status *status)
{
    const char *text = get_text(json);
    uint64_t number = 0;
    switch (field->type) {
    case PROTOBUF_C_TYPE_UINT32: {
        bool fits = read_unsigned(json, &number) && number <= UINT32_MAX;
        value->u32 = (uint32_t)number;
        return expect(fits, field, "a whole number from 0 to 4294967295", status);
    }
    case PROTOBUF_C_TYPE_UINT64:
        return expect(read_unsigned(json, &value->u64), field, "a whole number, zero or more",
                      status);
    case PROTOBUF_C_TYPE_FIXED64:
        return expect(read_hex_id(text, &value->u64), field, "a string of 16 hex digits", status);
    case PROTOBUF_C_TYPE_BOOL:
        return expect(read_truth(json, &value->truth), field, "true or false", status);
    case PROTOBUF_C_TYPE_ENUM:
        return read_choice(field, text, arena, &value->choice, status);
    case PROTOBUF_C_TYPE_STRING:
        value->text = text != NULL ? arena_string(arena, text) : NULL;
        return expect(text != NULL, field, "a string without a NUL", status);
    case PROTOBUF_C_TYPE_BYTES:
        return expect(read_bytes(json, arena, &value->bytes), field,
                      "a string, or {\"base64\": \"...\"}", status);
    case PROTOBUF_C_TYPE_MESSAGE:
        return expect(json_is_object(json), field, "an object", status) &&
               (value->message = request_json_read(field->descriptor, json, arena, status)) != NULL;
    default:
        return expect(false, field, "set through gRPC", status);
    }
}

static size_t get_value_size(const ProtobufCFieldDescriptor *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
        return sizeof(uint64_t);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    default:
        return sizeof(uint32_t);
    }
}

static bool read_field(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                       json_t *json, struct arena *arena, struct status *status)
{
    char *place = (char *)message + field->offset;
    void *quantifier = (char *)message + field->quantifier_offset;
    size_t size = get_value_size(field);
    bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED && json_is_array(json);
    size_t count = is_list ? json_array_size(json) : 1;
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        char *items = arena_zeroed(arena, count, size);
        memcpy(place, (const void *)&items, sizeof items);
        *(size_t *)quantifier = count;
        place = items;
    } else if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
        uint32_t *chosen = quantifier;
        if (*chosen != 0) {
            return status_fail(
                status, REASON_INVALID_ARGUMENT, "`%s` and `%s` exclude each other", field->name,
                protobuf_c_message_descriptor_get_field(message->descriptor, *chosen)->name);
        }
        *chosen = field->id;
    }
    for (size_t i = 0; i < count; i++) {
        union value value;
        if (!read_value(field, is_list ? json_array_get(json, i) : json, arena, &value, status)) {
            return false;
        }
        memcpy(place + i * size, &value, size);
    }
    return true;
}

static void refuse_name(const ProtobufCMessageDescriptor *type, const char *name,
                        struct arena *arena, struct status *status)
{
    struct spelling spelling = {.typed = name};
    for (unsigned i = 0; i < type->n_fields; i++) {
        spelling_offer(&spelling, type->fields[i].name);
    }
    const char *shown =
        text_escape(slice_make(name, MIN(strlen(name), MAX_SHOWN_NAME_BYTES)), arena);
    if (spelling.best != NULL) {
        status_fail(status, REASON_INVALID_ARGUMENT, "%s has no field `%s`; did you mean `%s`?",
                    type->short_name, shown, spelling.best);
    } else {
        status_fail(status, REASON_INVALID_ARGUMENT, "%s has no field `%s`", type->short_name,
                    shown);
    }
}

ProtobufCMessage *request_json_read(const ProtobufCMessageDescriptor *type, json_t *object,
                                    struct arena *arena, struct status *status)
{
    ProtobufCMessage *message = message_create(type, arena);
    const char *name = NULL;
    json_t *json = NULL;
    json_object_foreach(object, name, json)
    {
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field_by_name(type, name);
        if (field == NULL) {
            refuse_name(type, name, arena, status);
            return NULL;
        }
        if (!json_is_null(json) && !read_field(message, field, json, arena, status)) {
            return NULL;
        }
    }
    return message;
}
