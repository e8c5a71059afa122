/* Keys and values have the form that they have in `-o json`. */
#include "server/cli/pairs/jsonl.h"

#include <jansson.h>

#include "server/json/message_json.h"

enum { NUMBER_BYTES = 32 };

enum field { FIELD_KEY, FIELD_VALUE, FIELD_TTL, FIELD_COUNT };

static const char *const field_names[FIELD_COUNT] = {PAIR_KEY, PAIR_VALUE, PAIR_TTL};

static struct slice get_string(const json_t *json)
{
    return slice_make(json_string_value(json), json_string_length(json));
}

static struct slice spell_number(const json_t *json, struct arena *arena)
{
    char *text = arena_bytes(arena, NUMBER_BYTES);
    return slice_make(text, json_dumpb(json, text, NUMBER_BYTES, JSON_ENCODE_ANY));
}

/* Parsing loses how any other value was spelled, so what would be stored is not what was given. */
static bool decode_bytes(struct parsing *parsing, const char *field, const json_t *json,
                         struct slice *bytes)
{
    const json_t *base64 = json_object_size(json) == 1 ? json_object_get(json, "base64") : NULL;
    if (json_is_string(base64)) {
        *bytes = get_string(base64);
        return parsing_decode_base64(parsing, field, bytes);
    }
    if (json_is_string(json)) {
        *bytes = arena_copy(&parsing->arena, get_string(json));
    } else if (json_is_integer(json)) {
        *bytes = spell_number(json, &parsing->arena);
    } else {
        return PARSING_REFUSE(
            parsing, "the %s must be a string, a whole number or {\"base64\": \"...\"}", field);
    }
    return true;
}

static bool decode_ttl(struct parsing *parsing, const json_t *json, uint64_t *ttl_ms)
{
    *ttl_ms = 0;
    if (json_is_number(json)) {
        return parsing_decode_ttl(parsing, spell_number(json, &parsing->arena), ttl_ms);
    }
    if (json_is_string(json) && strlen(json_string_value(json)) == json_string_length(json)) {
        return parsing_decode_ttl(parsing, get_string(json), ttl_ms);
    }
    return json == NULL || json_is_null(json) ||
           PARSING_REFUSE(parsing, PAIR_TTL " must be a number");
}

static bool decode_object(struct parsing *parsing, json_t *object, struct pair *pair)
{
    const json_t *fields[FIELD_COUNT] = {0};
    const char *unknown = NULL;
    const char *name;
    json_t *member;
    json_object_foreach(object, name, member)
    {
        size_t i = 0;
        while (i < FIELD_COUNT && !parsing_is_name(slice_from_text(name), field_names[i])) {
            i++;
        }
        if (i == FIELD_COUNT) {
            unknown = unknown != NULL ? unknown : name;
        } else if (fields[i] != NULL) {
            return PARSING_REFUSE(parsing, "the field '%s' is there twice", field_names[i]);
        } else {
            fields[i] = member;
        }
    }
    if (fields[FIELD_KEY] == NULL || fields[FIELD_VALUE] == NULL) {
        return PARSING_REFUSE(parsing, "the field '%s' is missing",
                              fields[FIELD_KEY] == NULL ? PAIR_KEY : PAIR_VALUE);
    }
    return (unknown == NULL || parsing_pass_unknown(parsing, "field", slice_from_text(unknown))) &&
           decode_bytes(parsing, PAIR_KEY, fields[FIELD_KEY], &pair->key) &&
           decode_bytes(parsing, PAIR_VALUE, fields[FIELD_VALUE], &pair->value) &&
           decode_ttl(parsing, fields[FIELD_TTL], &pair->ttl_ms);
}

static bool refuse_syntax(struct parsing *parsing, json_error_t *error)
{
    if (json_error_code(error) == json_error_premature_end_of_input) {
        return PARSING_REFUSE(parsing, "the line ends inside its object; the file is cut short, or "
                                       "needs `jq -c .` to put each object on one line");
    }
    /* From here on, the library quotes the data. */
    char *quotation = strstr(error->text, " near ");
    if (quotation != NULL) {
        *quotation = '\0';
    }
    return PARSING_REFUSE(parsing, "not valid JSON at column %d: %s", error->column, error->text);
}

bool jsonl_take_pair(struct parsing *parsing, struct pair *pair)
{
    struct slice line;
    if (!lines_take_filled(&parsing->lines, &line) || line.size == 0) {
        return false;
    }
    parsing->pair_line = parsing->lines.number;
    struct slice text = lines_trim(line);
    if (text.data[0] != '{') {
        return PARSING_REFUSE(parsing, "expected {\"key\": ..., \"value\": ...}%s",
                              text.data[0] == '[' ? "; `jq -c '.[]'` turns an array into such lines"
                                                  : " on each line");
    }
    json_error_t error;
    json_t *object = json_loadb((const char *)text.data, text.size,
                                JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    bool ok =
        object != NULL ? decode_object(parsing, object, pair) : refuse_syntax(parsing, &error);
    json_decref(object);
    return ok;
}

void jsonl_write_pair(const struct pair *pair, FILE *out)
{
    json_t *json = json_pack("{soso}", PAIR_KEY, message_json_build_bytes(pair->key), PAIR_VALUE,
                             message_json_build_bytes(pair->value));
    if (pair->ttl_ms > 0) {
        json_object_set_new(json, PAIR_TTL, message_json_build_unsigned(pair->ttl_ms));
    }
    json_dumpf(json, out, JSON_COMPACT);
    (void)fputc('\n', out);
    json_decref(json);
}
