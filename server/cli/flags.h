/* Command-line flags declared in tables. One row gives a flag's parsing, bounds, default,
 * environment variable and help text, and names the struct field that receives its value. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "base/vector.h"

/* Each kind fixes the type of its field. */
enum flag_kind {
    FLAG_SWITCH,   /* bool; as text, `true` or `false` */
    FLAG_TEXT,     /* const char *, borrowed from the text given */
    FLAG_NUMBER,   /* uint64_t */
    FLAG_DURATION, /* uint64_t, in milliseconds */
    FLAG_SIZE,     /* uint64_t, in bytes */
    FLAG_CHOICE,   /* uint64_t: the place of the word among those of `value_name`, as in "a|b" */
};

/* A table ends with a row that has no name. */
struct flag {
    const char *name; /* Without the dashes. */
    enum flag_kind kind;
    size_t offset;          /* Of the field in the target struct. */
    const char *value_name; /* For the help text; NULL for a switch. */
    const char *help;
    const char *fallback; /* The default as one would type it, or NULL to leave the field alone. */
    const char *variable; /* An environment variable, or NULL. */
    char letter;          /* A short form, or zero. */
    uint64_t min;
    uint64_t max; /* Zero means no upper bound. */
};

/* A table and the struct that it fills. */
struct flag_set {
    const struct flag *flags;
    void *target;
};

struct flag_error {
    char message[512];
};

enum { FLAGS_MAX = 96 }; /* In all the tables of one command. */

struct flag_arguments {
    VECTOR(const char *) words; /* All that is not a flag. The caller frees the vector. */
    bool wants_help;            /* `-h` and `--help` need no row. */
    const struct flag *given[FLAGS_MAX];
};

/* The sources of values, lowest precedence first. An empty variable counts as unset. */
void flags_apply_defaults(struct flag_set set);
bool flags_apply_environment(struct flag_set set, struct flag_error *error);

/* Skips argv[0]. Flags may stand anywhere before `--`, and may not be abbreviated. It changes only
 * the fields of flags that are given, and leaves argv alone, so it can run again. Not thread-safe.
 */
bool flags_parse(const struct flag_set *sets, size_t set_count, int argc, char **argv,
                 struct flag_arguments *arguments, struct flag_error *error);

bool flags_was_given(const struct flag_arguments *arguments, const char *name);

/* Sets one flag from any other source. `source` starts the error message. */
bool flag_assign(const struct flag *flag, void *target, const char *text, const char *source,
                 struct flag_error *error);

/* Both return NULL if there is no such flag; the second forgives a slip of the keyboard. */
const struct flag *flags_find(const struct flag *flags, const char *name);
const struct flag *flags_find_similar(const struct flag *flags, const char *name);

/* The flag that `--name`, `--name=value`, `-n` or `-nvalue` gives, or NULL. Both take NULL. */
const struct flag *flags_find_typed(const struct flag *flags, const char *word);
bool flag_takes_next_word(const struct flag *flag, const char *word);

/* Its help, default and variable. The caller frees the text. */
char *flag_describe(const struct flag *flag);
void flags_print_help(const struct flag *flags, FILE *out);
