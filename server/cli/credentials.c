/* Reads the files and variables, and makes the `authorization` of every call. */
#include "server/cli/credentials.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/macros.h"
#include "server/access/credential_file.h"
#include "server/cli/input.h"

enum { MAX_PEM_BYTES = 1 * MIB };

struct loading {
    struct cli *cli;
    const struct credential_options *options;
    const char *flag;
    const char *variable;
};

static char *join(struct cli *cli, const char *first, const char *second, const char *third)
{
    char *text = arena_bytes(&cli->arena, strlen(first) + strlen(second) + strlen(third) + 1);
    stpcpy(stpcpy(stpcpy(text, first), second), third);
    return text;
}

/* ---- TLS ---- */

static bool read_pem(struct cli *cli, const char *path, struct slice *text)
{
    return path == NULL || input_read_file(cli, path, MAX_PEM_BYTES, text);
}

static bool load_tls(const struct loading *loading, struct endpoint_list *list)
{
    struct cli *cli = loading->cli;
    const struct credential_options *options = loading->options;
    const char *flag = loading->flag;
    if ((options->certificate_file == NULL) != (options->key_file == NULL) ||
        (options->key_file != NULL && options->authorities_file == NULL)) {
        return CLI_FAIL_USAGE(cli, "--%stls-cert and --%stls-key go together, and with --%stls-ca",
                              flag, flag, flag);
    }
    if (options->authorities_file == NULL) {
        return options->server_name == NULL ||
               CLI_FAIL_USAGE(cli, "--%stls-server-name needs --%stls-ca", flag, flag);
    }
    if (options->server_name != NULL && (options->server_name[0] == '\0' ||
                                         strlen(options->server_name) > RPC_TLS_MAX_NAME_BYTES)) {
        return CLI_FAIL_USAGE(cli, "--%stls-server-name is not a host name", flag);
    }
    struct rpc_tls_options tls = {
        .checks_host_name = true, .server_name = options->server_name, .allows_tls_1_2 = true};
    if (!read_pem(cli, options->authorities_file, &tls.authorities) ||
        !read_pem(cli, options->certificate_file, &tls.certificates) ||
        !read_pem(cli, options->key_file, &tls.key)) {
        return false;
    }
    /* Without authorities, any certificate would pass. */
    if (tls.authorities.size == 0) {
        return CLI_FAIL_USAGE(cli, "the file of --%stls-ca is empty", flag);
    }
    struct rpc_tls_error error;
    list->tls = rpc_tls_create(&tls, &error);
    return list->tls != NULL ||
           CLI_FAIL_USAGE(cli, "the files of --%stls-* cannot be used: %s", flag, error.message);
}

/* ---- Passwords and tokens ---- */

static const char *read_file(struct cli *cli, const char *path)
{
    struct refusal refusal;
    const char *text = credential_file_read(path, &cli->arena, &refusal);
    if (text == NULL) {
        CLI_FAIL_USAGE(cli, "%s", refusal.message);
    }
    return text;
}

const char *credentials_read_password(struct cli *cli, const char *path, const char *prompt,
                                      const char *flag)
{
    if (path != NULL) {
        return read_file(cli, path);
    }
    const char *typed = isatty(STDIN_FILENO) ? getpass(prompt) : NULL;
    if (typed == NULL || typed[0] == '\0') {
        CLI_FAIL_USAGE(cli, "there is no password; give %s, or type one at a terminal", flag);
        return NULL;
    }
    return arena_string(&cli->arena, typed);
}

/* NULL if it is unset or empty. Like a file, it may end in a line ending. */
static const char *read_variable(const struct loading *loading, const char *name)
{
    const char *value = getenv(join(loading->cli, "FLOTILLA_", loading->variable, name));
    char *copy = arena_string(&loading->cli->arena, value != NULL ? value : "");
    for (size_t size = strlen(copy); size > 0 && strchr("\r\n", copy[size - 1]) != NULL;) {
        copy[--size] = '\0';
    }
    return copy[0] != '\0' ? copy : NULL;
}

static const char *find_password(const struct loading *loading)
{
    struct cli *cli = loading->cli;
    const struct credential_options *options = loading->options;
    const char *password =
        options->password_file == NULL ? read_variable(loading, "PASSWORD") : NULL;
    if (password == NULL) {
        password = credentials_read_password(cli, options->password_file,
                                             join(cli, "Password of ", options->user, ": "),
                                             join(cli, "--", loading->flag, "password-file"));
    }
    return password;
}

static bool load_password(const struct loading *loading, struct endpoint_list *list)
{
    struct cli *cli = loading->cli;
    const char *password = find_password(loading);
    if (password == NULL) {
        return false;
    }
    struct slice pair = slice_from_text(join(cli, loading->options->user, ":", password));
    char *encoded = arena_bytes(&cli->arena, (pair.size + 2) / 3 * 4 + 1);
    EVP_EncodeBlock((uint8_t *)encoded, pair.data, (int)pair.size);
    list->authorization = join(cli, "Basic", " ", encoded);
    return true;
}

static bool load_token(const struct loading *loading, struct endpoint_list *list)
{
    struct cli *cli = loading->cli;
    const char *path = loading->options->token_file;
    const char *token = path != NULL ? read_file(cli, path) : read_variable(loading, "TOKEN");
    if (token == NULL) {
        return false;
    }
    struct refusal refusal;
    const char *source = path != NULL ? path : join(cli, "FLOTILLA_", loading->variable, "TOKEN");
    list->authorization = join(cli, "Bearer", " ", token);
    return credential_check_token(token, source, &refusal) ||
           CLI_FAIL_USAGE(cli, "%s", refusal.message);
}

static bool was_given(const struct loading *loading, const char *name)
{
    return cli_was_given(loading->cli, join(loading->cli, loading->flag, name, ""));
}

/* A flag overrides the variables of every other way to log in. */
static bool load_authorization(const struct loading *loading, struct endpoint_list *list)
{
    const struct credential_options *options = loading->options;
    const char *flag = loading->flag;
    bool asks_password = was_given(loading, "user") || was_given(loading, "password-file");
    bool asks_token = was_given(loading, "token-file");
    if (!asks_password && !asks_token && !was_given(loading, "tls-cert")) {
        asks_password = options->user != NULL;
        asks_token = options->token_file != NULL || read_variable(loading, "TOKEN") != NULL;
    }
    if (asks_password && asks_token) {
        return CLI_FAIL_USAGE(
            loading->cli,
            "there is both a user and a token; choose with --%suser or --%stoken-file", flag, flag);
    }
    if (asks_password && options->user == NULL) {
        return CLI_FAIL_USAGE(loading->cli, "--%spassword-file needs --%suser", flag, flag);
    }
    return asks_password ? load_password(loading, list) : !asks_token || load_token(loading, list);
}

bool credentials_load(struct cli *cli, const struct credential_options *options, const char *flag,
                      const char *variable, struct endpoint_list *list)
{
    struct loading loading = {cli, options, flag, variable};
    return load_tls(&loading, list) && load_authorization(&loading, list);
}

bool credentials_load_for_login(struct cli *cli, const struct credential_options *options,
                                const char *flag, const char *variable, struct endpoint_list *list,
                                const char **password)
{
    struct loading loading = {cli, options, flag, variable};
    if (!load_tls(&loading, list)) {
        return false;
    }
    if (options->user == NULL) {
        return !was_given(&loading, "password-file") ||
               CLI_FAIL_USAGE(cli, "--%spassword-file needs --%suser", flag, flag);
    }
    *password = find_password(&loading);
    return *password != NULL;
}

void credentials_free(struct endpoint_list *list)
{
    if (list->tls != NULL) {
        rpc_tls_destroy(list->tls);
        list->tls = NULL;
    }
}
