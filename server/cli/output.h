/* A command's results, on standard output. */
#pragma once

#include "server/cli/command.h"

bool output_is_json(const struct cli *cli);

/* Prints one document on one line, and releases it. */
void output_json(json_t *json);

/* With `-o json` prints the message and returns true; otherwise the caller prints text. */
bool output_as_json(const struct cli *cli, const ProtobufCMessage *message);

/* With `-o json` these print one array, an item a line, without holding it in memory.
 * The first takes the item over. */
void output_list_item(struct cli *cli, json_t *item);
void output_end_list(const struct cli *cli);

void output_raw(struct slice bytes);
void output_escaped(struct slice bytes);

/* A line of text; the last word is the token, if there is one. */
void output_line(struct cli *cli, ProtobufCBinaryData token, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* A remark for people, on standard error. */
void output_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Fails if anything printed so far was lost. */
bool output_flush(struct cli *cli);

static inline const char *output_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
