/* The flags by which `backup` and `restore` choose keyspaces and log groups. */
#pragma once

#include "groups/backup/writer.h"
#include "server/cli/command.h"

struct choice_options {
    const char *keyspaces;
    const char *groups;
    const char *group_prefixes;
};

/* clang-format off */
#define CHOICE_FLAGS(type)                                                            \
    {"keyspace", FLAG_TEXT, offsetof(type, choices.keyspaces), "NAME,...",            \
     "Only these keyspaces", .letter = 'k'},                                          \
    {"group", FLAG_TEXT, offsetof(type, choices.groups), "NAME,...",                  \
     .help = "Only these log groups"},                                                \
    {"group-prefix", FLAG_TEXT, offsetof(type, choices.group_prefixes), "PREFIX,...", \
     .help = "Only the log groups whose names start with one of these"}
/* clang-format on */

/* In cli->arena. None means everything. */
struct choices {
    struct backup_choice *items;
    size_t count;
};

bool choices_parse(struct cli *cli, const struct choice_options *options, struct choices *choices);

static inline const char *choices_name_kind(Flotilla__V1__SourceKind kind)
{
    return kind == FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE ? "keyspace" : "group";
}
