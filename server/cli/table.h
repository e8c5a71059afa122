/* Aligned columns for people. Every cell is escaped, and an empty one shows as a dash. */
#pragma once

#include <stdio.h>

#include "base/arena.h"
#include "base/quantity.h"
#include "base/vector.h"

/* Cells fill it row by row. */
struct table {
    size_t column_count;
    VECTOR(const char *) cells;
    struct arena arena;
};

/* `titles` are separated by spaces. */
struct table table_with_titles(const char *titles);

/* Starts a row of a table of names and values, which begins as zero. Returns the table. */
struct table *table_start_field(struct table *table, const char *name);

void table_add_bytes(struct table *table, struct slice bytes);
void table_add_text(struct table *table, const char *text);
void table_add_number(struct table *table, uint64_t number);
/* Both round, as in `1.5MiB`. */
struct quantity_text table_round_size(uint64_t bytes);
void table_add_size(struct table *table, uint64_t bytes);
void table_add_list(struct table *table, char *const *items, size_t count);
void table_add_format(struct table *table, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Prints the table and frees it. */
void table_finish(struct table *table, FILE *out);
void table_free(struct table *table);
