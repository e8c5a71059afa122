/* What `backup`, `backup verify` and `restore` print of a backup's sources. */
#pragma once

#include "groups/backup/outline.h"
#include "server/cli/table.h"

#include <jansson.h>

/* A table, or with `is_json` a JSON array. It starts with only that set. */
struct summary {
    bool is_json;
    struct table table;
    json_t *sources;
    uint64_t keyspace_count;
    uint64_t group_count;
    uint64_t bytes;
};

/* Under the name that it has or gets. `outcome` is for a restore, or else NULL. */
void summary_add(struct summary *summary, const struct backup_entry *entry, const char *name,
                 const char *outcome);

/* Frees it. As text, the table comes only if `has_table`, and the last line starts with `verb`. */
void summary_print(struct summary *summary, const struct backup_outline *outline,
                   uint64_t file_bytes, const char *verb, bool has_table, FILE *out);
