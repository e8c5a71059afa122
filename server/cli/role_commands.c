/* `role ...`. */
#include "base/macros.h"
#include "server/cli/access.h"

struct scope_options {
    const char *keyspace;
    const char *key_prefix;
    const char *group_prefix;
    bool cluster;
};

static char *const right_names[] = {
    [FLOTILLA__V1__RIGHT__RIGHT_UNSPECIFIED] = "?",
    [FLOTILLA__V1__RIGHT__RIGHT_MONITOR] = "monitor",
    [FLOTILLA__V1__RIGHT__RIGHT_READ] = "read",
    [FLOTILLA__V1__RIGHT__RIGHT_WRITE] = "write",
    [FLOTILLA__V1__RIGHT__RIGHT_CREATE] = "create",
    [FLOTILLA__V1__RIGHT__RIGHT_ADMIN] = "admin",
};

static const struct flag scope_flags[] = {
    {"keyspace", FLAG_TEXT, offsetof(struct scope_options, keyspace), "NAME", "On this keyspace",
     .letter = 'k'},
    {"prefix", FLAG_TEXT, offsetof(struct scope_options, key_prefix), "PREFIX",
     .help = "With --keyspace, only on the keys that start with this"},
    {"group-prefix", FLAG_TEXT, offsetof(struct scope_options, group_prefix), "PREFIX",
     .help = "On the log groups whose names start with this; '' means all"},
    {"cluster", FLAG_SWITCH, offsetof(struct scope_options, cluster), .help = "On everything"},
    {0},
};

/* ---- Reading grants ---- */

static bool parse_rights(struct cli *cli, const char *list, Flotilla__V1__Grant *grant)
{
    char **words = NULL;
    grant->n_rights = cli_split_list(cli, list, &words);
    grant->rights = ARENA_ARRAY(&cli->arena, Flotilla__V1__Right, grant->n_rights);
    for (size_t i = 0; i < grant->n_rights; i++) {
        for (size_t right = 1; right < COUNT_OF(right_names); right++) {
            if (strcmp(words[i], right_names[right]) == 0) {
                grant->rights[i] = (Flotilla__V1__Right)right;
            }
        }
        if (grant->rights[i] == FLOTILLA__V1__RIGHT__RIGHT_UNSPECIFIED) {
            return CLI_FAIL_USAGE(cli, "'%s' is not monitor, read, write, create or admin",
                                  words[i]);
        }
    }
    return true;
}

static bool parse_scope(struct cli *cli, const struct scope_options *options,
                        Flotilla__V1__Grant *grant)
{
    if ((options->keyspace != NULL) + (options->group_prefix != NULL) + options->cluster != 1) {
        return CLI_FAIL_USAGE(cli, "give one of --keyspace, --group-prefix and --cluster");
    }
    /* An unset shell variable must not widen a grant to the whole keyspace. */
    if (options->key_prefix != NULL &&
        (options->keyspace == NULL || options->key_prefix[0] == '\0')) {
        return CLI_FAIL_USAGE(cli, "--prefix needs --keyspace, and must not be empty");
    }
    grant->key_prefix = field_from_text(options->key_prefix);
    if (options->cluster) {
        grant->scope_case = FLOTILLA__V1__GRANT__SCOPE_CLUSTER;
        grant->cluster = true;
    } else if (options->keyspace != NULL) {
        grant->scope_case = FLOTILLA__V1__GRANT__SCOPE_KEYSPACE;
        grant->keyspace = (char *)options->keyspace;
    } else {
        grant->scope_case = FLOTILLA__V1__GRANT__SCOPE_GROUP_PREFIX;
        grant->group_prefix = (char *)options->group_prefix;
    }
    return true;
}

/* ---- Changes ---- */

static bool run_create(struct cli *cli, const void *options)
{
    (void)options;
    Flotilla__V1__AccessRole role = FLOTILLA__V1__ACCESS_ROLE__INIT;
    role.name = (char *)cli->words[0];
    Flotilla__V1__CreateRoleRequest request = FLOTILLA__V1__CREATE_ROLE_REQUEST__INIT;
    request.role = &role;
    return access_change(cli, ACCESS_METHOD(CreateRole, create_role), &request.base,
                         "created role");
}

const struct command role_create_command = {
    .name = "role create",
    .arguments = "NAME",
    .summary = "Make a role, with no rights yet",
    .examples = "flotilla role create orders",
    .run = run_create,
};

static bool update(struct cli *cli, const struct scope_options *options, bool revokes)
{
    Flotilla__V1__Grant grant = FLOTILLA__V1__GRANT__INIT;
    Flotilla__V1__UpdateRoleRequest request = FLOTILLA__V1__UPDATE_ROLE_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    request.grant = request.revoke = (Flotilla__V1__Grant *[]){&grant};
    request.n_grant = !revokes;
    request.n_revoke = revokes;
    return parse_rights(cli, cli->words[1], &grant) && parse_scope(cli, options, &grant) &&
           access_change(cli, ACCESS_METHOD(UpdateRole, update_role), &request.base,
                         "updated role");
}

static bool run_grant(struct cli *cli, const void *options)
{
    return update(cli, options, false);
}

const struct command role_grant_command = {
    .name = "role grant",
    .arguments = "NAME RIGHTS",
    .summary = "Give a role rights on a keyspace, keys, groups or the cluster",
    .details = "RIGHTS is a list of monitor, read, write, create and admin. Write does not\n"
               "include read. Admin includes all, and each includes monitor.",
    .examples = "flotilla role grant orders read,write --keyspace shop --prefix orders/\n"
                "flotilla role grant orders create,read,write --group-prefix orders-\n"
                "flotilla role grant dashboards monitor --cluster",
    .flags = scope_flags,
    .options_size = sizeof(struct scope_options),
    .run = run_grant,
};

static bool run_revoke(struct cli *cli, const void *options)
{
    return update(cli, options, true);
}

const struct command role_revoke_command = {
    .name = "role revoke",
    .arguments = "NAME RIGHTS",
    .summary = "Take rights from a role, and end the streams that need them",
    .details = "Name them as they were granted: `flotilla role list` shows how.",
    .examples = "flotilla role revoke orders write --keyspace shop --prefix orders/",
    .flags = scope_flags,
    .options_size = sizeof(struct scope_options),
    .run = run_revoke,
};

static bool run_delete(struct cli *cli, const void *options)
{
    (void)options;
    Flotilla__V1__DeleteRoleRequest request = FLOTILLA__V1__DELETE_ROLE_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    return access_change(cli, ACCESS_METHOD(DeleteRole, delete_role), &request.base,
                         "deleted role");
}

const struct command role_delete_command = {
    .name = "role delete",
    .arguments = "NAME",
    .summary = "Remove a role that no user has",
    .examples = "flotilla role delete orders",
    .run = run_delete,
};

/* ---- Listing ---- */

static void add_grant_cells(struct table *table, const Flotilla__V1__Grant *grant)
{
    char **names = ARENA_ARRAY(&table->arena, char *, grant->n_rights);
    for (size_t i = 0; i < grant->n_rights; i++) {
        size_t right = grant->rights[i];
        names[i] = right_names[right < COUNT_OF(right_names) ? right : 0];
    }
    table_add_list(table, names, grant->n_rights);
    if (grant->scope_case == FLOTILLA__V1__GRANT__SCOPE_KEYSPACE) {
        table_add_text(table, "keyspace");
        table_add_text(table, grant->keyspace);
    } else if (grant->scope_case == FLOTILLA__V1__GRANT__SCOPE_GROUP_PREFIX) {
        table_add_text(table, "groups");
        table_add_format(table, "%s*", grant->group_prefix);
    } else {
        table_add_text(table,
                       grant->scope_case == FLOTILLA__V1__GRANT__SCOPE_CLUSTER ? "cluster" : "");
        table_add_text(table, "");
    }
    table_add_bytes(table, slice_from_field(grant->key_prefix));
}

void access_add_role_rows(struct table *table, const void *role)
{
    static const Flotilla__V1__Grant none = FLOTILLA__V1__GRANT__INIT;
    const Flotilla__V1__AccessRole *shown = role;
    for (size_t i = 0; i < MAX(shown->n_grants, 1); i++) {
        table_add_text(table, shown->name);
        add_grant_cells(table, i < shown->n_grants ? shown->grants[i] : &none);
    }
}

static bool run_list(struct cli *cli, const void *options)
{
    (void)options;
    static const struct listing listing = {
        {"/flotilla.v1.Admin/ListRoles", &flotilla__v1__list_roles_response__descriptor,
         .effect = CALL_READS},
        "roles",
        ROLE_TITLES,
        access_add_role_rows,
    };
    Flotilla__V1__ListRolesRequest request = FLOTILLA__V1__LIST_ROLES_REQUEST__INIT;
    return admin_list(cli, &listing, &request.base);
}

const struct command role_list_command = {
    .name = "role list",
    .arguments = "",
    .summary = "List the roles and their rights",
    .details = "The built-in role `admin` is left out.",
    .examples = "flotilla role list",
    .run = run_list,
};
