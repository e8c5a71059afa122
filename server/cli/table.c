/* Collects cells, then pads each to the widest of its column. */
#include "server/cli/table.h"

#include <inttypes.h>
#include <stdarg.h>

#include "base/assert.h"
#include "base/macros.h"
#include "server/text/text.h"

enum { GAP_WIDTH = 2, MAX_PADDED_WIDTH = 60, MAX_FORMATTED_BYTES = 512 };

struct table table_with_titles(const char *titles)
{
    struct table table = {0};
    while (*titles != '\0') {
        size_t length = strcspn(titles, " ");
        table_add_bytes(&table, slice_make(titles, length));
        table.column_count++;
        titles += length + (titles[length] == ' ');
    }
    return table;
}

struct table *table_start_field(struct table *table, const char *name)
{
    table->column_count = 2;
    table_add_format(table, "%s:", name);
    return table;
}

void table_add_bytes(struct table *table, struct slice bytes)
{
    VECTOR_PUSH(&table->cells, bytes.size > 0 ? text_escape(bytes, &table->arena) : "-");
}

void table_add_text(struct table *table, const char *text)
{
    table_add_bytes(table, slice_from_text(text));
}

void table_add_number(struct table *table, uint64_t number)
{
    table_add_format(table, "%" PRIu64, number);
}

struct quantity_text table_round_size(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= (double)KIB && unit + 1 < COUNT_OF(units); unit++) {
        amount /= (double)KIB;
    }
    struct quantity_text out;
    (void)snprintf(out.text, sizeof out.text, "%.*f%s", unit == 0 ? 0 : 1, amount, units[unit]);
    return out;
}

void table_add_size(struct table *table, uint64_t bytes)
{
    table_add_text(table, table_round_size(bytes).text);
}

void table_add_list(struct table *table, char *const *items, size_t count)
{
    struct buffer joined = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_append_format(&joined, "%s%s", i > 0 ? "," : "", items[i]);
    }
    table_add_bytes(table, buffer_slice(&joined));
    buffer_free(&joined);
}

void table_add_format(struct table *table, const char *format, ...)
{
    char text[MAX_FORMATTED_BYTES];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    table_add_text(table, text);
}

static size_t count_characters(const char *text)
{
    size_t count = 0;
    for (; *text != '\0'; text++) {
        count += (*text & 0xc0) != 0x80;
    }
    return count;
}

void table_finish(struct table *table, FILE *out)
{
    size_t columns = table->column_count;
    ASSERT(columns > 0 && table->cells.count % columns == 0);
    size_t *widths = ARENA_ARRAY(&table->arena, size_t, columns);
    for (size_t i = 0; i < table->cells.count; i++) {
        size_t width = count_characters(table->cells.items[i]);
        widths[i % columns] = MAX(widths[i % columns], MIN(width, (size_t)MAX_PADDED_WIDTH));
    }
    for (size_t i = 0; i < table->cells.count; i++) {
        const char *cell = table->cells.items[i];
        if ((i + 1) % columns == 0) {
            (void)fprintf(out, "%s\n", cell);
        } else {
            size_t width = count_characters(cell);
            size_t padding = MAX(widths[i % columns], width) - width + GAP_WIDTH;
            (void)fprintf(out, "%s%*s", cell, (int)padding, "");
        }
    }
    table_free(table);
}

void table_free(struct table *table)
{
    VECTOR_FREE(&table->cells);
    arena_free(&table->arena);
}
