/* The names and values of our own dialect. */
#include "server/http/request_json.h"

#include "base/macros.h"
#include "rpc/wire/text.h"
#include "server/json/filling.h"
#include "server/json/message_json.h"
#include "server/text/spelling.h"
#include "server/text/text.h"

enum { MAX_SHOWN_NAME_BYTES = 60, HEX_ID_DIGITS = 16 };

static struct slice get_bytes(const json_t *string)
{
    return slice_make(json_string_value(string), json_string_length(string));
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
    const char *text = filling_get_text(json) != NULL ? filling_get_text(json) : "";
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

static bool read_choice(const struct filling *filling, const ProtobufCFieldDescriptor *field,
                        const char *text, int *choice)
{
    const ProtobufCEnumDescriptor *type = field->descriptor;
    struct buffer form = {0};
    for (unsigned i = 0; i < type->n_values; i++) {
        const char *name = message_json_name_enum(type, type->values[i].value, filling->arena);
        if (text != NULL && strcmp(name, text) == 0) {
            *choice = type->values[i].value;
            buffer_free(&form);
            return true;
        }
        buffer_append_format(&form, "%s %s", i == 0 ? "one of" : ",", name);
    }
    filling_expect(filling, false, field, (const char *)form.data);
    buffer_free(&form);
    return false;
}

static bool read_value(const struct filling *filling, const ProtobufCFieldDescriptor *field,
                       const json_t *json, union field_value *value)
{
    const char *text = filling_get_text(json);
    uint64_t number = 0;
    switch (field->type) {
    case PROTOBUF_C_TYPE_UINT32: {
        bool fits = filling_read_unsigned(json, &number) && number <= UINT32_MAX;
        value->u32 = (uint32_t)number;
        return filling_expect(filling, fits, field, "a whole number from 0 to 4294967295");
    }
    case PROTOBUF_C_TYPE_UINT64:
        return filling_expect(filling, filling_read_unsigned(json, &value->u64), field,
                              "a whole number, zero or more");
    case PROTOBUF_C_TYPE_FIXED64:
        return filling_expect(filling, read_hex_id(text, &value->u64), field,
                              "a string of 16 hex digits");
    case PROTOBUF_C_TYPE_BOOL:
        return filling_expect(filling, read_truth(json, &value->truth), field, "true or false");
    case PROTOBUF_C_TYPE_ENUM:
        return read_choice(filling, field, text, &value->choice);
    case PROTOBUF_C_TYPE_BYTES:
        return filling_expect(filling, read_bytes(json, filling->arena, &value->bytes), field,
                              "a string, or {\"base64\": \"...\"}");
    default:
        return filling_expect(filling, false, field, "set through gRPC");
    }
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

static bool find_field(const struct filling *filling, const ProtobufCMessageDescriptor *type,
                       const char *name, const ProtobufCFieldDescriptor **field)
{
    *field = protobuf_c_message_descriptor_get_field_by_name(type, name);
    if (*field == NULL) {
        refuse_name(type, name, filling->arena, filling->status);
    }
    return *field != NULL;
}

ProtobufCMessage *request_json_read(const ProtobufCMessageDescriptor *type, json_t *object,
                                    struct arena *arena, struct status *status)
{
    struct filling filling = {.find_field = find_field,
                              .read_value = read_value,
                              .takes_item_for_list = true,
                              .arena = arena,
                              .status = status};
    return filling_read(&filling, type, object);
}
