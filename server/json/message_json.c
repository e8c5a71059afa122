/* Walks a protobuf-c message by its field descriptors. */
#include "server/json/message_json.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#include "base/assert.h"
#include "base/utf8.h"
#include "server/json/fields.h"
#include "server/text/text.h"

static const int64_t max_exact_integer = (INT64_C(1) << 53) - 1;

json_t *message_json_build_unsigned(uint64_t value)
{
    return value <= (uint64_t)max_exact_integer ? json_integer((json_int_t)value)
                                                : json_sprintf("%" PRIu64, value);
}

static json_t *build_signed(int64_t value)
{
    return value >= -max_exact_integer && value <= max_exact_integer
               ? json_integer(value)
               : json_sprintf("%" PRId64, value);
}

static json_t *build_real(double value)
{
    return isfinite(value) ? json_real(value) : json_sprintf("%f", value);
}

json_t *message_json_build_bytes(struct slice bytes)
{
    if (utf8_is_valid(bytes)) {
        return json_stringn_nocheck(bytes.size > 0 ? (const char *)bytes.data : "", bytes.size);
    }
    struct arena arena = {0};
    json_t *json = json_pack("{ss}", "base64", text_encode_base64(bytes, &arena));
    arena_free(&arena);
    return json;
}

char *message_json_name_enum(const ProtobufCEnumDescriptor *type, int value, struct arena *arena)
{
    const ProtobufCEnumValue *known = protobuf_c_enum_descriptor_get_value(type, value);
    if (known == NULL) {
        char digits[sizeof "-2147483648"];
        (void)snprintf(digits, sizeof digits, "%d", value);
        return arena_string(arena, digits);
    }
    /* The zero value is always PREFIX_UNSPECIFIED, which tells how long the prefix is. */
    const ProtobufCEnumValue *zero = protobuf_c_enum_descriptor_get_value(type, 0);
    const char *suffix = zero != NULL ? strstr(zero->name, "UNSPECIFIED") : NULL;
    size_t prefix_size = suffix != NULL ? (size_t)(suffix - zero->name) : 0;
    bool has_prefix = prefix_size > 0 && strncmp(known->name, zero->name, prefix_size) == 0;
    char *name = arena_string(arena, known->name + (has_prefix ? prefix_size : 0));
    for (char *letter = name; *letter != '\0'; letter++) {
        *letter = (char)tolower((unsigned char)*letter);
    }
    return name;
}

static json_t *build_word(const ProtobufCFieldDescriptor *field, const void *value)
{
    struct arena arena = {0};
    json_t *json = json_string(
        field->type == PROTOBUF_C_TYPE_ENUM
            ? message_json_name_enum(field->descriptor, *(const int *)value, &arena)
            : text_encode_token(slice_from_field(*(const ProtobufCBinaryData *)value), &arena));
    arena_free(&arena);
    return json;
}

static bool holds_tokens(const ProtobufCFieldDescriptor *field)
{
    const char *last_word = strrchr(field->name, '_');
    last_word = last_word != NULL ? last_word + 1 : field->name;
    return strcmp(last_word, "token") == 0 || strcmp(last_word, "tokens") == 0;
}

static bool holds_hash(const ProtobufCFieldDescriptor *field)
{
    return strcmp(field->name, "hash") == 0 || strcmp(field->name, "sha256") == 0 ||
           strcmp(field->name, "identity") == 0 || strcmp(field->name, "public_key") == 0;
}

static json_t *build_hex(struct slice bytes)
{
    struct arena arena = {0};
    json_t *json = json_string(text_encode_hex(bytes, &arena));
    arena_free(&arena);
    return json;
}

static json_t *build_value(const ProtobufCFieldDescriptor *field, union field_value value)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_SINT32:
    case PROTOBUF_C_TYPE_SFIXED32:
        return json_integer(value.i32);
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_FIXED32:
        return json_integer(value.u32);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
        return build_signed(value.i64);
    case PROTOBUF_C_TYPE_UINT64:
        return message_json_build_unsigned(value.u64);
    case PROTOBUF_C_TYPE_FIXED64:
        return json_sprintf("%016" PRIx64, value.u64);
    case PROTOBUF_C_TYPE_FLOAT:
        return build_real(value.f32);
    case PROTOBUF_C_TYPE_DOUBLE:
        return build_real(value.f64);
    case PROTOBUF_C_TYPE_BOOL:
        return json_boolean(value.truth);
    case PROTOBUF_C_TYPE_ENUM:
        return build_word(field, &value.choice);
    case PROTOBUF_C_TYPE_STRING:
        return message_json_build_bytes(slice_from_text(value.text));
    case PROTOBUF_C_TYPE_BYTES:
        if (holds_hash(field)) {
            return build_hex(slice_from_field(value.bytes));
        }
        return holds_tokens(field) ? build_word(field, &value.bytes)
                                   : message_json_build_bytes(slice_from_field(value.bytes));
    case PROTOBUF_C_TYPE_MESSAGE:
        return message_json_build(value.message);
    default:
        UNREACHABLE();
    }
}

json_t *message_json_build(const ProtobufCMessage *message)
{
    if (message == NULL) {
        return json_null();
    }
    json_t *object = json_object();
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        size_t count = field_count_values(message, field);
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            json_t *array = json_array();
            for (size_t j = 0; j < count; j++) {
                json_array_append_new(array,
                                      build_value(field, field_get_value(message, field, j)));
            }
            json_object_set_new(object, field->name, array);
        } else if (count > 0) {
            json_object_set_new(object, field->name,
                                build_value(field, field_get_value(message, field, 0)));
        }
    }
    return object;
}
