/* Flattens libyaml's document. libyaml sees to byte order marks, UTF-16 and line endings. */
#include "server/config/config_file.h"

#include <stdio.h>
#include <yaml.h>

#include "base/assert.h"
#include "base/buffer.h"

struct loading {
    const char *path;
    struct slice text;
    struct arena *arena;
    struct refusal *refusal;
    yaml_parser_t parser;
    yaml_document_t document;
};

static bool refuse_at(struct loading *loading, size_t line, const char *problem)
{
    return refuse(loading->refusal, EXIT_CODE_CONFIGURATION, "%s line %zu: %s", loading->path, line,
                  problem);
}

static size_t find_line(const struct loading *loading, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset && i < loading->text.size; i++) {
        line += loading->text.data[i] == '\n';
    }
    return line;
}

static bool refuse_syntax(struct loading *loading)
{
    const yaml_parser_t *parser = &loading->parser;
    if (parser->error == YAML_READER_ERROR) {
        return refuse(loading->refusal, EXIT_CODE_CONFIGURATION,
                      "%s line %zu: %s; save the file as UTF-8", loading->path,
                      find_line(loading, parser->problem_offset), parser->problem);
    }
    /* The scanner notices these mistakes only further down. */
    const uint8_t *colon = memmem(loading->text.data, loading->text.size, ":\xc2\xa0", 3);
    size_t line = colon != NULL ? find_line(loading, (size_t)(colon - loading->text.data)) : 0;
    if (line > 0 && line <= parser->problem_mark.line + 1) {
        return refuse_at(loading, line, "a no-break space follows the colon; use a plain one");
    }
    const char *context = parser->context != NULL ? parser->context : "";
    if (strcmp(context, "while scanning a simple key") == 0) {
        return refuse_at(loading, parser->context_mark.line + 1,
                         "expected `key: value`, with a space after the colon");
    }
    if (strcmp(context, "while scanning a quoted scalar") == 0) {
        return refuse_at(loading, parser->context_mark.line + 1, "a quote is not closed");
    }
    bool is_tab = parser->buffer.pointer < parser->buffer.last && *parser->buffer.pointer == '\t';
    return refuse(loading->refusal, EXIT_CODE_CONFIGURATION, "%s line %zu: not valid YAML: %s",
                  loading->path, parser->problem_mark.line + 1,
                  is_tab ? "indent with spaces, not tabs" : parser->problem);
}

/* NULL unless the node is a scalar without a NUL in it. */
static const char *get_text(struct loading *loading, int node_id)
{
    const yaml_node_t *node = yaml_document_get_node(&loading->document, node_id);
    if (node->type != YAML_SCALAR_NODE) {
        return NULL;
    }
    const char *text = (const char *)node->data.scalar.value;
    return strlen(text) == node->data.scalar.length ? text : NULL;
}

static bool is_null(const yaml_node_t *node)
{
    if (node->type != YAML_SCALAR_NODE) {
        return false;
    }
    const char *text = (const char *)node->data.scalar.value;
    return node->data.scalar.length == 0 ||
           (node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
            (strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0));
}

static bool append_scalar(struct loading *loading, struct buffer *text, const char *separator,
                          int node_id)
{
    const char *scalar = get_text(loading, node_id);
    if (scalar != NULL) {
        buffer_append_format(text, "%s%s", text->size > 0 ? separator : "", scalar);
    }
    /* Aliases can make the text far longer than the file. */
    return scalar != NULL && text->size <= CONFIG_FILE_MAX_BYTES;
}

static bool flatten_value(struct loading *loading, int node_id, struct config_entry *entry)
{
    const yaml_node_t *node = yaml_document_get_node(&loading->document, node_id);
    struct buffer text = {0};
    bool flat = true;
    if (node->type == YAML_SEQUENCE_NODE) {
        for (const yaml_node_item_t *item = node->data.sequence.items.start;
             flat && item < node->data.sequence.items.top; item++) {
            flat = append_scalar(loading, &text, ",", *item);
        }
    } else if (node->type == YAML_MAPPING_NODE) {
        for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
             flat && pair < node->data.mapping.pairs.top; pair++) {
            flat = append_scalar(loading, &text, ",", pair->key) &&
                   append_scalar(loading, &text, "=", pair->value);
        }
    } else if (!is_null(node)) {
        flat = append_scalar(loading, &text, "", node_id);
    }
    entry->is_collection = node->type != YAML_SCALAR_NODE;
    entry->value = text.size > 0 ? arena_string(loading->arena, (const char *)text.data) : NULL;
    buffer_free(&text);
    return flat || refuse_at(loading, entry->line, "expected a value, or a list of plain values");
}

static bool read_entries(struct loading *loading, const yaml_node_t *root, struct config_file *file)
{
    if (file->entries != NULL) {
        return refuse_at(loading, root->start_mark.line + 1, "the file has a second document");
    }
    if (root->type != YAML_MAPPING_NODE) {
        return refuse_at(loading, root->start_mark.line + 1, "expected lines like `key: value`");
    }
    const yaml_node_pair_t *pairs = root->data.mapping.pairs.start;
    file->count = (size_t)(root->data.mapping.pairs.top - pairs);
    file->entries = ARENA_ARRAY(loading->arena, struct config_entry, file->count);
    for (size_t i = 0; i < file->count; i++) {
        struct config_entry *entry = &file->entries[i];
        entry->line = yaml_document_get_node(&loading->document, pairs[i].key)->start_mark.line + 1;
        const char *key = get_text(loading, pairs[i].key);
        if (key == NULL) {
            return refuse_at(loading, entry->line, "expected the name of a setting");
        }
        entry->key = arena_string(loading->arena, key);
        if (!flatten_value(loading, pairs[i].value, entry)) {
            return false;
        }
    }
    return true;
}

static bool read_documents(struct loading *loading, struct config_file *file)
{
    bool valid = true;
    for (bool more = true; more && valid;) {
        if (!yaml_parser_load(&loading->parser, &loading->document)) {
            return refuse_syntax(loading);
        }
        const yaml_node_t *root = yaml_document_get_root_node(&loading->document);
        more = root != NULL;
        valid = !more || is_null(root) || read_entries(loading, root, file);
        yaml_document_delete(&loading->document);
    }
    return valid;
}

static bool read_text(struct loading *loading)
{
    FILE *stream = fopen(loading->path, "rbe");
    if (stream == NULL) {
        return refuse(loading->refusal, EXIT_CODE_CONFIGURATION,
                      "cannot open the configuration file %s: %m", loading->path);
    }
    uint8_t *bytes = arena_bytes(loading->arena, CONFIG_FILE_MAX_BYTES + 1);
    loading->text = slice_make(bytes, fread(bytes, 1, CONFIG_FILE_MAX_BYTES + 1, stream));
    bool complete = true;
    if (ferror(stream)) {
        complete = refuse(loading->refusal, EXIT_CODE_CONFIGURATION,
                          "cannot read the configuration file %s: %m", loading->path);
    } else if (loading->text.size > CONFIG_FILE_MAX_BYTES) {
        complete = refuse(loading->refusal, EXIT_CODE_CONFIGURATION,
                          "the configuration file %s is longer than %d bytes", loading->path,
                          CONFIG_FILE_MAX_BYTES);
    }
    (void)fclose(stream);
    return complete;
}

bool config_file_load(const char *path, struct arena *arena, struct config_file *file,
                      struct refusal *refusal)
{
    struct loading loading = {.path = path, .arena = arena, .refusal = refusal};
    *file = (struct config_file){0};
    if (!read_text(&loading)) {
        return false;
    }
    int initialized = yaml_parser_initialize(&loading.parser);
    ASSERT(initialized);
    yaml_parser_set_input_string(&loading.parser, loading.text.data, loading.text.size);
    bool loaded = read_documents(&loading, file);
    yaml_parser_delete(&loading.parser);
    return loaded;
}
