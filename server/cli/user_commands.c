/* `user ...` and `token ...`. */
#include "server/cli/access.h"
#include "server/cli/output.h"

struct user_options {
    const char *add_roles;
    const char *remove_roles;
    const char *password_file;
    bool remove_password;
    const char *add_certificate;
    const char *remove_certificate;
    bool with_hashes;
};

#define FIELD(name) offsetof(struct user_options, name)
#define PASSWORD_FLAG                                                 \
    {                                                                 \
        "new-password-file", FLAG_TEXT, FIELD(password_file), "FILE", \
            .help = "Holds the user's new password"                   \
    }

/* Leaves `password` alone without the flag. */
static bool read_optional_password(struct cli *cli, const struct user_options *options,
                                   char **password)
{
    if (options->password_file != NULL) {
        *password = (char *)credentials_read_password(cli, options->password_file, NULL, NULL);
    }
    return *password != NULL;
}

/* ---- Users ---- */

static bool run_create(struct cli *cli, const void *given)
{
    const struct user_options *options = given;
    Flotilla__V1__CreateUserRequest request = FLOTILLA__V1__CREATE_USER_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    request.n_roles = cli_split_list(cli, options->add_roles, &request.roles);
    request.certificates = (char **)&options->add_certificate;
    request.n_certificates = options->add_certificate != NULL;
    return read_optional_password(cli, options, &request.password) &&
           access_change(cli, ACCESS_METHOD(CreateUser, create_user), &request.base,
                         "created user");
}

const struct command user_create_command = {
    .name = "user create",
    .arguments = "NAME",
    .summary = "Make a user",
    .details = "It can log in once it has a password, a certificate, or a token from\n"
               "`flotilla token create`. The role `admin` may do everything.",
    .examples = "flotilla user create ada --roles admin --new-password-file ada.password\n"
                "flotilla user create billing --roles orders --certificate-name billing.example",
    .flags =
        (const struct flag[]){
            {"roles", FLAG_TEXT, FIELD(add_roles), "ROLE,...", .help = "Its roles"},
            PASSWORD_FLAG,
            {"certificate-name", FLAG_TEXT, FIELD(add_certificate), "NAME",
             .help = "The common name or URI of its client certificates"},
            {0},
        },
    .options_size = sizeof(struct user_options),
    .run = run_create,
};

static bool run_update(struct cli *cli, const void *given)
{
    const struct user_options *options = given;
    Flotilla__V1__UpdateUserRequest request = FLOTILLA__V1__UPDATE_USER_REQUEST__INIT;
    request.n_add_roles = cli_split_list(cli, options->add_roles, &request.add_roles);
    request.n_remove_roles = cli_split_list(cli, options->remove_roles, &request.remove_roles);
    request.remove_password = options->remove_password;
    request.add_certificates = (char **)&options->add_certificate;
    request.n_add_certificates = options->add_certificate != NULL;
    request.remove_certificates = (char **)&options->remove_certificate;
    request.n_remove_certificates = options->remove_certificate != NULL;
    if (!read_optional_password(cli, options, &request.password)) {
        return false;
    }
    if (protobuf_c_message_get_packed_size(&request.base) == 0) {
        return CLI_FAIL_USAGE(cli, "say what to change; see `flotilla user update --help`");
    }
    request.name = (char *)cli->words[0];
    return access_change(cli, ACCESS_METHOD(UpdateUser, update_user), &request.base,
                         "updated user");
}

const struct command user_update_command = {
    .name = "user update",
    .arguments = "NAME",
    .summary = "Change a user's roles, password or certificates",
    .details = "Streams that need what is taken away end.",
    .examples = "flotilla user update billing --add-roles audit --remove-roles orders",
    .flags =
        (const struct flag[]){
            {"add-roles", FLAG_TEXT, FIELD(add_roles), "ROLE,...", .help = "Roles to give"},
            {"remove-roles", FLAG_TEXT, FIELD(remove_roles), "ROLE,...",
             .help = "Roles to take away"},
            PASSWORD_FLAG,
            {"remove-password", FLAG_SWITCH, FIELD(remove_password),
             .help = "Leave it without a password"},
            {"add-certificate-name", FLAG_TEXT, FIELD(add_certificate), "NAME",
             .help = "A common name or URI that is to stand for it"},
            {"remove-certificate-name", FLAG_TEXT, FIELD(remove_certificate), "NAME",
             .help = "One that no longer does"},
            {0},
        },
    .options_size = sizeof(struct user_options),
    .run = run_update,
};

/* NULL after a failure. */
static char *read_new_password(struct cli *cli, const char *path)
{
    const char *password =
        credentials_read_password(cli, path, "New password: ", "--new-password-file");
    const char *again = password != NULL && path == NULL
                            ? credentials_read_password(cli, NULL, "Again: ", "--new-password-file")
                            : password;
    if (again != NULL && strcmp(password, again) != 0) {
        CLI_FAIL_USAGE(cli, "the two passwords differ");
        return NULL;
    }
    return (char *)again;
}

static bool run_password(struct cli *cli, const void *given)
{
    const struct user_options *options = given;
    char *password = read_new_password(cli, options->password_file);
    if (password == NULL) {
        return false;
    }
    if (cli->word_count == 0) {
        Flotilla__V1__ChangePasswordRequest request = FLOTILLA__V1__CHANGE_PASSWORD_REQUEST__INIT;
        request.password = password;
        return access_change(cli, ACCESS_METHOD(ChangePassword, change_password), &request.base,
                             "changed your password");
    }
    Flotilla__V1__UpdateUserRequest request = FLOTILLA__V1__UPDATE_USER_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    request.password = password;
    return access_change(cli, ACCESS_METHOD(UpdateUser, update_user), &request.base,
                         "changed the password of");
}

const struct command user_password_command = {
    .name = "user password",
    .arguments = "[NAME]",
    .summary = "Change your password, or as an administrator anyone's",
    .details = "Without --new-password-file it asks at the terminal.",
    .examples = "flotilla user password --user ada",
    .flags = (const struct flag[]){PASSWORD_FLAG, {0}},
    .options_size = sizeof(struct user_options),
    .run = run_password,
};

static bool run_delete(struct cli *cli, const void *options)
{
    (void)options;
    Flotilla__V1__DeleteUserRequest request = FLOTILLA__V1__DELETE_USER_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    return access_change(cli, ACCESS_METHOD(DeleteUser, delete_user), &request.base,
                         "deleted user");
}

const struct command user_delete_command = {
    .name = "user delete",
    .arguments = "NAME",
    .summary = "Remove a user, and end its streams",
    .examples = "flotilla user delete billing",
    .run = run_delete,
};

static size_t find_credentials(struct table *table, const Flotilla__V1__User *user,
                               Flotilla__V1__CredentialKind kind, char ***names)
{
    *names = ARENA_ARRAY(&table->arena, char *, user->n_credentials);
    size_t count = 0;
    for (size_t i = 0; i < user->n_credentials; i++) {
        if (user->credentials[i]->kind == kind) {
            (*names)[count++] = user->credentials[i]->name;
        }
    }
    return count;
}

#define KIND(name) FLOTILLA__V1__CREDENTIAL_KIND__CREDENTIAL_KIND_##name

static void add_user_row(struct table *table, const void *item)
{
    const Flotilla__V1__User *user = item;
    char **names = NULL;
    table_add_text(table, user->name);
    table_add_list(table, user->roles, user->n_roles);
    table_add_text(table, find_credentials(table, user, KIND(PASSWORD), &names) > 0 ? "yes" : "");
    size_t count = find_credentials(table, user, KIND(TOKEN), &names);
    table_add_list(table, names, count);
    count = find_credentials(table, user, KIND(CERTIFICATE), &names);
    table_add_list(table, names, count);
}

static bool run_list(struct cli *cli, const void *given)
{
    const struct user_options *options = given;
    static const struct listing listing = {
        {"/flotilla.v1.Admin/ListUsers", &flotilla__v1__list_users_response__descriptor,
         .effect = CALL_READS},
        "users",
        "NAME ROLES PASSWORD TOKENS CERTIFICATES",
        add_user_row,
    };
    Flotilla__V1__ListUsersRequest request = FLOTILLA__V1__LIST_USERS_REQUEST__INIT;
    request.with_hashes = options->with_hashes;
    return admin_list(cli, &listing, &request.base);
}

const struct command user_list_command = {
    .name = "user list",
    .arguments = "",
    .summary = "List the users, with their roles and kinds of credential",
    .examples = "flotilla user list",
    .flags =
        (const struct flag[]){
            {"hashes", FLAG_SWITCH, FIELD(with_hashes), .help = "With -o json, include the hashes"},
            {0},
        },
    .options_size = sizeof(struct user_options),
    .run = run_list,
};

/* ---- Tokens ---- */

static bool run_create_token(struct cli *cli, const void *options)
{
    (void)options;
    Flotilla__V1__CreateTokenRequest request = FLOTILLA__V1__CREATE_TOKEN_REQUEST__INIT;
    request.user = (char *)cli->words[0];
    request.name = (char *)cli->words[1];
    const Flotilla__V1__CreateTokenResponse *reply =
        access_call(cli, ACCESS_METHOD(CreateToken, create_token), &request.base);
    if (reply != NULL && !output_as_json(cli, &reply->base)) {
        output_escaped(slice_from_text(reply->token));
        putchar('\n');
    }
    return reply != NULL;
}

const struct command token_create_command = {
    .name = "token create",
    .arguments = "USER NAME",
    .summary = "Make a bearer token for a user, and print it",
    .details = "The cluster keeps only its hash, so it is never shown again. NAME is for\n"
               "revoking it.",
    .examples = "flotilla token create billing deploy-2031 > billing.token",
    .run = run_create_token,
};

static bool run_revoke_token(struct cli *cli, const void *options)
{
    (void)options;
    Flotilla__V1__RevokeTokenRequest request = FLOTILLA__V1__REVOKE_TOKEN_REQUEST__INIT;
    request.user = (char *)cli->words[0];
    request.name = (char *)cli->words[1];
    return access_change(cli, ACCESS_METHOD(RevokeToken, revoke_token), &request.base,
                         "revoked that token of");
}

const struct command token_revoke_command = {
    .name = "token revoke",
    .arguments = "USER NAME",
    .summary = "Withdraw a token, and end its streams",
    .examples = "flotilla token revoke billing deploy-2031",
    .run = run_revoke_token,
};
