/* `keyspace select` and `keyspace unselect`. */
#include "server/cli/selector_commands.h"

#include "base/authority.h"
#include "base/macros.h"
#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/input.h"
#include "server/cli/output.h"
#include "server/text/text.h"

enum { MAX_ISSUER_FILE_BYTES = MIB, SUMMARY_HASH_DIGITS = 8 };

static bool is_hash(const char *text)
{
    size_t digit_count = (size_t)2 * SHA256_BYTES;
    return strspn(text, "0123456789abcdef") == digit_count && text[digit_count] == '\0';
}

/* Only the certificate is sent, even if its file holds the private key too. */
static bool read_issuer(struct cli *cli, const char *path, Flotilla__V1__EtcdCertificate *model)
{
    if (is_hash(path)) {
        model->issuer_hash = (char *)path;
        return true;
    }
    struct slice text;
    if (!input_read_file(cli, path, MAX_ISSUER_FILE_BYTES, &text)) {
        return false;
    }
    struct authority authority = {0};
    const char *problem = authority_read(text, &cli->arena, &authority);
    model->issuer = authority.pem;
    return problem == NULL || CLI_FAIL_USAGE(cli, "--issuer: %s %s", path, problem);
}

static bool read_certificates(struct cli *cli, const struct selector_options *options,
                              Flotilla__V1__EtcdSelectors *selectors)
{
    char **names = NULL;
    size_t count = cli_split_list(cli, options->common_names, &names);
    if ((options->issuer != NULL) != (count > 0)) {
        return CLI_FAIL_USAGE(cli, "--issuer and --common-names go together; for any name, give "
                                   "--common-names '*'");
    }
    Flotilla__V1__EtcdCertificate model = FLOTILLA__V1__ETCD_CERTIFICATE__INIT;
    if (count > 0 && !read_issuer(cli, options->issuer, &model)) {
        return false;
    }
    selectors->certificates = ARENA_ARRAY(&cli->arena, Flotilla__V1__EtcdCertificate *, count);
    for (size_t i = 0; i < count; i++) {
        selectors->certificates[i] = ARENA_NEW(&cli->arena, Flotilla__V1__EtcdCertificate);
        *selectors->certificates[i] = model;
        selectors->certificates[i]->name = names[i];
    }
    selectors->n_certificates = count;
    return true;
}

bool selector_options_read(struct cli *cli, const struct selector_options *options,
                           Flotilla__V1__EtcdSelectors **selectors)
{
    Flotilla__V1__EtcdSelectors *all =
        message_create(&flotilla__v1__etcd_selectors__descriptor, &cli->arena);
    all->n_server_names = cli_split_list(cli, options->server_names, &all->server_names);
    all->n_users = cli_split_list(cli, options->users, &all->users);
    all->port = (uint32_t)options->port;
    bool is_read = read_certificates(cli, options, all);
    *selectors =
        all->n_server_names + all->n_certificates + all->n_users + all->port > 0 ? all : NULL;
    return is_read;
}

static void add_word(struct buffer *text, const char *kind, const char *value)
{
    buffer_append_format(text, "%s%s=%s", text->size > 0 ? "," : "", kind, value);
}

void selectors_add_summary(struct table *table, const Flotilla__V1__EtcdSelectors *selectors)
{
    static const Flotilla__V1__EtcdSelectors none = FLOTILLA__V1__ETCD_SELECTORS__INIT;
    selectors = selectors != NULL ? selectors : &none;
    struct buffer text = {0};
    if (selectors->port != 0) {
        buffer_append_format(&text, "port=%" PRIu32, selectors->port);
    }
    for (size_t i = 0; i < selectors->n_server_names; i++) {
        add_word(&text, "server-name", selectors->server_names[i]);
    }
    for (size_t i = 0; i < selectors->n_certificates; i++) {
        add_word(&text, "certificate", selectors->certificates[i]->name);
        buffer_append_format(&text, "@%.*s", SUMMARY_HASH_DIGITS,
                             selectors->certificates[i]->issuer_hash);
    }
    for (size_t i = 0; i < selectors->n_users; i++) {
        add_word(&text, "user", selectors->users[i]);
    }
    table_add_bytes(table, buffer_slice(&text));
    buffer_free(&text);
}

static void add_row(struct table *table, const char *kind, const char *value, const char *issuer)
{
    table_add_text(table, kind);
    table_add_text(table, value);
    table_add_text(table, issuer);
}

void selectors_print(const Flotilla__V1__EtcdSelectors *selectors)
{
    if (selectors == NULL) {
        puts("no selectors");
        return;
    }
    struct table table = table_with_titles("SELECTOR VALUE ISSUER");
    if (selectors->port != 0) {
        table_add_text(&table, "port");
        table_add_number(&table, selectors->port);
        table_add_text(&table, "");
    }
    for (size_t i = 0; i < selectors->n_server_names; i++) {
        add_row(&table, "server-name", selectors->server_names[i], "");
    }
    for (size_t i = 0; i < selectors->n_certificates; i++) {
        add_row(&table, "certificate", selectors->certificates[i]->name,
                selectors->certificates[i]->issuer_hash);
    }
    for (size_t i = 0; i < selectors->n_users; i++) {
        add_row(&table, "user", selectors->users[i], "");
    }
    table_finish(&table, stdout);
}

struct change_options {
    struct selector_options selectors;
    bool all;
    struct preconditions expected;
};

static bool change(struct cli *cli, const struct change_options *options, bool adds)
{
    static const struct method method = {"/flotilla.v1.Admin/ChangeSelectors",
                                         &flotilla__v1__change_selectors_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    Flotilla__V1__ChangeSelectorsRequest request = FLOTILLA__V1__CHANGE_SELECTORS_REQUEST__INIT;
    request.keyspace = (char *)cli->words[0];
    request.clear = options->all;
    request.expected_keyspace_id = options->expected.id;
    if (!selector_options_read(cli, &options->selectors, adds ? &request.add : &request.remove) ||
        !preconditions_parse_cluster(cli, &options->expected, &request.expected_cluster_id)) {
        return false;
    }
    if (request.add == NULL && request.remove == NULL && !request.clear) {
        return CLI_FAIL_USAGE(cli, "give --server-names, --issuer, --cluster-users or --port");
    }
    /* A removal that is repeated after a lost answer would be refused, although it took effect. */
    struct method chosen = method;
    chosen.effect = preconditions_choose_effect(request.remove != NULL);
    const Flotilla__V1__ChangeSelectorsResponse *reply = cli_call(cli, &chosen, &request.base);
    if (reply != NULL && !output_as_json(cli, &reply->base)) {
        selectors_print(reply->selectors);
    }
    return reply != NULL;
}

static bool run_select(struct cli *cli, const void *options)
{
    return change(cli, options, true);
}

static const struct flag select_flags[] = {
    SELECTOR_FLAGS(struct change_options),
    {"replace", FLAG_SWITCH, offsetof(struct change_options, all),
     .help = "Take away the selectors that it has"},
    EXPECT_ID_FLAG(struct change_options, "keyspace"),
    EXPECT_CLUSTER_FLAG(struct change_options),
    {0},
};

const struct command keyspace_select_command = {
    .name = "keyspace select",
    .arguments = "NAME",
    .summary = "Lead some etcd clients to a keyspace that was made with --etcd",
    .details = "A server name or a port only chooses the keyspace. A certificate or a user also\n"
               "proves who calls. Each selector belongs to one keyspace, which has one port.",
    .examples = "flotilla keyspace select shop --port 2379\n"
                "flotilla keyspace select shop --issuer ca.crt --common-names apiserver",
    .flags = select_flags,
    .options_size = sizeof(struct change_options),
    .run = run_select,
};

static bool run_unselect(struct cli *cli, const void *options)
{
    return change(cli, options, false);
}

static const struct flag unselect_flags[] = {
    SELECTOR_FLAGS(struct change_options),
    {"all", FLAG_SWITCH, offsetof(struct change_options, all), .help = "Every one that it has"},
    EXPECT_ID_FLAG(struct change_options, "keyspace"),
    EXPECT_CLUSTER_FLAG(struct change_options),
    {0},
};

const struct command keyspace_unselect_command = {
    .name = "keyspace unselect",
    .arguments = "NAME",
    .summary = "Stop leading some etcd clients to a keyspace",
    .details = "In place of its file, --issuer takes the hash that `keyspace show` gives.",
    .examples = "flotilla keyspace unselect shop --port 2379",
    .flags = unselect_flags,
    .options_size = sizeof(struct change_options),
    .run = run_unselect,
};
