/* What a command shows a cluster, and whom it trusts there. A password or a token is never a flag's
 * value, since other users can read a process's arguments. */
#pragma once

#include "server/cli/endpoints.h"
#include "server/cli/flags.h"

struct credential_options {
    const char *user;
    const char *password_file;
    const char *token_file;
    const char *authorities_file; /* With it, connections use TLS. */
    const char *certificate_file;
    const char *key_file;
    const char *server_name;
};

/* `base` is the options' offset. `flag` and `variable` start the names, as "from-" and "FROM_". */
/* clang-format off */
#define CREDENTIAL_FLAG(base, field, flag, value, help, name) \
    {flag, FLAG_TEXT, (base) + offsetof(struct credential_options, field), value, help, .variable = "FLOTILLA_" name}
#define CREDENTIAL_FLAGS(base, flag, variable)                                                                         \
    CREDENTIAL_FLAG(base, user, flag "user", "NAME", "Log in as this user, with a password", variable "USER"),         \
    CREDENTIAL_FLAG(base, password_file, flag "password-file", "FILE",                                                 \
                    "The password; or set FLOTILLA_" variable "PASSWORD, or type it", variable "PASSWORD_FILE"),       \
    CREDENTIAL_FLAG(base, token_file, flag "token-file", "FILE",                                                       \
                    "Log in with this bearer token; or set FLOTILLA_" variable "TOKEN", variable "TOKEN_FILE"),        \
    CREDENTIAL_FLAG(base, authorities_file, flag "tls-ca", "FILE", "Use TLS, and trust these authorities",             \
                    variable "TLS_CA"),                                                                                \
    CREDENTIAL_FLAG(base, certificate_file, flag "tls-cert", "FILE", "Log in with this client certificate",            \
                    variable "TLS_CERT"),                                                                              \
    CREDENTIAL_FLAG(base, key_file, flag "tls-key", "FILE", "Its key", variable "TLS_KEY"),                            \
    CREDENTIAL_FLAG(base, server_name, flag "tls-server-name", "HOST",                                                 \
                    "The name in the nodes' certificates, if it is not their address", variable "TLS_SERVER_NAME")
/* clang-format on */

struct cli;

/* Sets the list's `authorization`, in cli->arena, and its `tls`, which credentials_free() destroys
 * whatever this returns. `flag` and `variable` are as above. */
bool credentials_load(struct cli *cli, const struct credential_options *options, const char *flag,
                      const char *variable, struct endpoint_list *list);
/* For a server with a login call of its own: sets `*password`, if there is a user, in place of the
 * `authorization`. */
bool credentials_load_for_login(struct cli *cli, const struct credential_options *options,
                                const char *flag, const char *variable, struct endpoint_list *list,
                                const char **password);
void credentials_free(struct endpoint_list *list);

/* From the file; or if that is NULL, from the terminal, with `prompt`. NULL after a failure, which
 * names `flag`. */
const char *credentials_read_password(struct cli *cli, const char *path, const char *prompt,
                                      const char *flag);
