/* An empty name is refused, since an unset shell variable must not choose everything. */
#include "server/cli/backup/choices.h"

static bool add_choices(struct cli *cli, const char *flag, const char *list,
                        struct backup_choice pattern, struct choices *choices)
{
    if (list == NULL) {
        return true;
    }
    for (char *rest = arena_string(&cli->arena, list); rest != NULL;) {
        pattern.name = strsep(&rest, ",");
        if (pattern.name[0] == '\0') {
            return CLI_FAIL_USAGE(cli, "%s has an empty name", flag);
        }
        choices->items[choices->count++] = pattern;
    }
    return true;
}

static size_t measure(const char *list)
{
    return list != NULL ? strlen(list) : 0;
}

bool choices_parse(struct cli *cli, const struct choice_options *options, struct choices *choices)
{
    size_t max_count =
        measure(options->keyspaces) + measure(options->groups) + measure(options->group_prefixes);
    *choices = (struct choices){ARENA_ARRAY(&cli->arena, struct backup_choice, max_count), 0};
    struct backup_choice keyspace = {.kind = FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE};
    struct backup_choice group = {.kind = FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_LOG};
    struct backup_choice prefix = {.kind = group.kind, .is_prefix = true};
    return add_choices(cli, "--keyspace", options->keyspaces, keyspace, choices) &&
           add_choices(cli, "--group", options->groups, group, choices) &&
           add_choices(cli, "--group-prefix", options->group_prefixes, prefix, choices);
}
