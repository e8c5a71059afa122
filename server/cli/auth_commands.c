/* `auth enable` and `whoami`, and how any change of access is made. */
#include "server/cli/access.h"
#include "server/cli/output.h"

const void *access_call(struct cli *cli, const struct method *method,
                        const ProtobufCMessage *request)
{
    const uint8_t *reply = cli_call(cli, method, request);
    if (reply == NULL) {
        return NULL;
    }
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(method->reply_type, "unconfirmed_nodes");
    size_t count = 0;
    memcpy(&count, reply + field->quantifier_offset, sizeof count);
    if (count > 0) {
        output_note("%zu node%s did not confirm, and will follow on reaching the catalog; see "
                    "`flotilla node list`",
                    count, output_plural(count));
    }
    return reply;
}

bool access_change(struct cli *cli, const struct method *method, const ProtobufCMessage *request,
                   const char *done)
{
    const ProtobufCMessage *reply = access_call(cli, method, request);
    if (reply != NULL && !output_as_json(cli, reply)) {
        printf("%s%s%s\n", done, cli->word_count > 0 ? " " : "",
               cli->word_count > 0 ? cli->words[0] : "");
    }
    return reply != NULL;
}

static bool run_enable(struct cli *cli, const void *options)
{
    (void)options;
    Flotilla__V1__EnableAuthenticationRequest request =
        FLOTILLA__V1__ENABLE_AUTHENTICATION_REQUEST__INIT;
    return access_change(cli, ACCESS_METHOD(EnableAuthentication, enable_authentication),
                         &request.base, "authentication is on");
}

const struct command auth_enable_command = {
    .name = "auth enable",
    .arguments = "",
    .summary = "Demand a credential of every caller, for good",
    .details = "First make a user with the role `admin` and a credential, and give your clients\n"
               "theirs. A cluster founded with an administrator's file has it on already.",
    .examples = "flotilla user create ada --roles admin --new-password-file ada.password\n"
                "flotilla auth enable",
    .run = run_enable,
};

static bool run_disable_etcd(struct cli *cli, const void *options)
{
    (void)options;
    Flotilla__V1__DisableEtcdAuthRequest request = FLOTILLA__V1__DISABLE_ETCD_AUTH_REQUEST__INIT;
    request.keyspace = (char *)cli->words[0];
    return access_change(cli, ACCESS_METHOD(DisableEtcdAuth, disable_etcd_auth), &request.base,
                         "etcd's authentication is off in");
}

const struct command auth_disable_etcd_command = {
    .name = "auth disable-etcd",
    .arguments = "KEYSPACE",
    .summary = "Turn off an etcd tenant's own authentication",
    .details = "For a tenant whose root password is lost, or a mirror that was never told its\n"
               "original's users. Its users and roles stay, and `etcdctl auth enable` turns it on.",
    .examples = "flotilla auth disable-etcd blue",
    .run = run_disable_etcd,
};

static bool run_whoami(struct cli *cli, const void *options)
{
    (void)options;
    static const struct method method = {"/flotilla.v1.Admin/GetCaller",
                                         &flotilla__v1__get_caller_response__descriptor,
                                         .effect = CALL_READS};
    Flotilla__V1__GetCallerRequest request = FLOTILLA__V1__GET_CALLER_REQUEST__INIT;
    const Flotilla__V1__GetCallerResponse *reply = cli_call(cli, &method, &request.base);
    if (reply == NULL || output_as_json(cli, &reply->base)) {
        return reply != NULL;
    }
    if (reply->user == NULL) {
        puts(reply->authentication_enabled ? "the holder of the rescue token, who may do anything"
                                           : "anyone: authentication is off");
        return true;
    }
    output_escaped(slice_from_text(reply->user->name));
    putchar('\n');
    if (reply->n_roles > 0) {
        struct table table = table_with_titles(ROLE_TITLES);
        for (size_t i = 0; i < reply->n_roles; i++) {
            access_add_role_rows(&table, reply->roles[i]);
        }
        table_finish(&table, stdout);
    }
    return true;
}

const struct command whoami_command = {
    .name = "whoami",
    .arguments = "",
    .summary = "Show who the cluster takes you for, and your rights",
    .examples = "flotilla whoami --token-file app.token",
    .run = run_whoami,
};
