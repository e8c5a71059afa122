/* What a command is, and what it is given to run with. */
#pragma once

#include <jansson.h>

#include "server/cli/client.h"
#include "server/cli/credentials.h"

enum output_format { OUTPUT_TABLE, OUTPUT_JSON };

struct common_options {
    const char *endpoints;
    uint64_t timeout_ms;
    uint64_t output;
    bool keeps_to_endpoints;
    struct credential_options credentials;
};

/* One run of a client command. */
struct cli {
    struct common_options common;
    struct flag_arguments flags;
    const char **words; /* The arguments after the command's name. */
    size_t word_count;
    struct client client;
    struct endpoint_list target; /* Of the client. */
    struct arena arena;          /* Lasts until the command ends. */
    struct failure failure;
    size_t listed_count; /* Items of the JSON array being printed. */
};

struct command {
    const char *name;      /* One or two words. */
    const char *arguments; /* Also their rule: `NEEDED [OPTIONAL] [MANY...]`. */
    const char *summary;
    const char *details;  /* Lines of at most 80 columns, or NULL. */
    const char *examples; /* A line each. */
    const struct flag *flags;
    size_t options_size;    /* Of the struct that `flags` fill and `run` gets. */
    bool ignores_endpoints; /* And so needs no credential for them. */
    /* Returns false once it has set cli->failure. */
    bool (*run)(struct cli *cli, const void *options);
    /* Instead of `run`, for a command that is no client and parses its flags itself. */
    int (*main)(int argc, char **argv);
};

#define CLI_FAIL_USAGE(cli, ...) failure_set(&(cli)->failure, "USAGE", __VA_ARGS__)

/* Returns the reply, in cli->arena, or NULL. */
void *cli_call(struct cli *cli, const struct method *method, const ProtobufCMessage *request);

/* Fails if `part`, which every reply of its type has, is NULL. */
static inline bool cli_require(struct cli *cli, const void *part)
{
    if (part == NULL) {
        failure_set(&cli->failure, "OUTCOME_UNKNOWN", "the server's reply is incomplete");
    }
    return part != NULL;
}

bool cli_was_given(const struct cli *cli, const char *flag_name);

/* `what` names the argument in the error. */
bool cli_parse_number(struct cli *cli, const char *what, const char *word, uint64_t *number);
bool cli_parse_token(struct cli *cli, const char *word, ProtobufCBinaryData *token);
/* Exactly `size` bytes. A NULL word leaves the field alone. */
bool cli_parse_hex(struct cli *cli, const char *what, const char *word, size_t size,
                   ProtobufCBinaryData *bytes);

/* Splits `A,B,...` into cli->arena, and returns the count. NULL is an empty list. */
size_t cli_split_list(struct cli *cli, const char *list, char ***items);

/* The choices of `--consistency`, and the API's name for the one at a place. */
#define CONSISTENCY_CHOICES "linearizable|stale|lease"
static inline Flotilla__V1__Consistency cli_get_consistency(uint64_t place)
{
    return (Flotilla__V1__Consistency)(FLOTILLA__V1__CONSISTENCY__CONSISTENCY_LINEARIZABLE + place);
}

/* The flags that every read takes. */
struct freshness_options {
    uint64_t consistency;
    bool stale;
    const char *after;
};
bool cli_parse_freshness(struct cli *cli, const struct freshness_options *options,
                         Flotilla__V1__Consistency *consistency, ProtobufCBinaryData **tokens,
                         size_t *token_count);

/* clang-format off */
#define FRESHNESS_FLAGS(type)                                                      \
    {"consistency", FLAG_CHOICE, offsetof(type, freshness.consistency),            \
     CONSISTENCY_CHOICES, "A stale read needs no quorum, but may miss writes; a "  \
     "lease read trusts the clocks, if the timing allows", .fallback = "linearizable"}, \
    {"stale", FLAG_SWITCH, offsetof(type, freshness.stale),                        \
     .help = "Short for --consistency stale"},                                     \
    {"after", FLAG_TEXT, offsetof(type, freshness.after), "TOKEN,...",             \
     .help = "See at least the writes that returned these tokens"}

#define KEYSPACE_FLAG(type)                                                        \
    {"keyspace", FLAG_TEXT, offsetof(type, keyspace), "NAME", "Which keyspace",    \
     "default", .letter = 'k'}
/* clang-format on */

/* NULL is empty. */
static inline ProtobufCBinaryData field_from_text(const char *text)
{
    return slice_to_field(text != NULL ? slice_from_text(text) : SLICE_EMPTY);
}
