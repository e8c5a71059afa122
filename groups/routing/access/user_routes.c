/* The methods that change users. Passwords and tokens are hashed here, so none reaches a log. */
#include <inttypes.h>
#include <stdio.h>

#include "groups/routing/access/access.h"
#include "groups/routing/access/access_change.h"
#include "groups/routing/access/access_routes.h"
#include "groups/routing/access/passwords.h"
#include "groups/routing/route_call.h"
#include "groups/routing/router_parts.h"

#define TOKEN_PREFIX "flotilla_"

enum { TOKEN_WORDS = 4, WORD_DIGITS = 16 };

/* In the call's arena. */
struct user_change {
    struct route_call *call;
    UserEdit edit;
    StoredCredential *password;
    void *response;
};

/* `credential_count` is the most that will be added or removed, besides a password. */
static struct user_change *begin(struct route_call *call, Flotilla__Disk__V1__Edit kind, char *name,
                                 size_t credential_count, void *response)
{
    struct user_change *change = ARENA_NEW(call->arena, struct user_change);
    *change = (struct user_change){call, FLOTILLA__DISK__V1__USER_EDIT__INIT, NULL, response};
    change->edit.name = name;
    change->edit.edit = kind;
    change->edit.added_credentials =
        ARENA_ARRAY(call->arena, StoredCredential *, credential_count + 1);
    change->edit.removed_credentials =
        ARENA_ARRAY(call->arena, StoredCredential *, credential_count + 1);
    return change;
}

static StoredCredential *make_credential(struct user_change *change,
                                         Flotilla__Disk__V1__CredentialKind kind, char *name)
{
    StoredCredential *credential =
        message_create(&flotilla__disk__v1__credential__descriptor, change->call->arena);
    credential->kind = kind;
    credential->name = name;
    return credential;
}

static StoredCredential *add(struct user_change *change, Flotilla__Disk__V1__CredentialKind kind,
                             char *name)
{
    UserEdit *edit = &change->edit;
    return edit->added_credentials[edit->n_added_credentials++] =
               make_credential(change, kind, name);
}

static void withdraw(struct user_change *change, Flotilla__Disk__V1__CredentialKind kind,
                     char *name)
{
    UserEdit *edit = &change->edit;
    edit->removed_credentials[edit->n_removed_credentials++] = make_credential(change, kind, name);
}

static void submit(struct user_change *change)
{
    struct status status;
    if (!catalog_check_user_edit(&change->edit, &status)) {
        route_fail(change->call, &status);
        return;
    }
    Flotilla__Disk__V1__AccessCommand command = FLOTILLA__DISK__V1__ACCESS_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__ACCESS_COMMAND__ACTION_USER;
    command.user = &change->edit;
    access_change_submit(change->call, &command, change->response);
}

/* ---- Passwords ---- */

static void take_hash(struct route_call *call, struct slice hash, void *context)
{
    (void)call;
    struct user_change *change = context;
    change->password->hash = slice_to_field(hash);
    submit(change);
}

static void submit_with_password(struct user_change *change, const char *password)
{
    struct route_call *call = change->call;
    struct status status;
    if (!catalog_check_user_edit(&change->edit, &status) ||
        !catalog_check_password(slice_from_text(password), &status)) {
        route_fail(call, &status);
        return;
    }
    change->password = add(change, CREDENTIAL_KIND(PASSWORD), "");
    passwords_hash_new(change->password,
                       (struct password_request){.call = call,
                                                 .password = slice_from_text(password),
                                                 .handler = take_hash,
                                                 .context = change});
}

/* A token or a certificate must not be enough to get a password that outlives it. */
void route_access_change_password(struct route_call *call)
{
    const Flotilla__V1__ChangePasswordRequest *request = (const void *)call->request;
    const struct account *account =
        accounts_get(&call->router->accounts, call->caller.credential_id);
    if (account == NULL || account->credential->kind != CREDENTIAL_KIND(PASSWORD)) {
        route_refuse(call, REASON_PERMISSION_DENIED,
                     "only a caller who gave their password can change it; an administrator can "
                     "set any user's");
        return;
    }
    struct user_change *change =
        begin(call, ACCESS_EDIT(UPDATE), arena_string(call->arena, account->user->name), 0,
              ACCESS_RESPONSE(call, change_password));
    change->edit.expected_credential_id = account->credential->id;
    submit_with_password(change, request->password);
}

/* ---- Users ---- */

static void edit_user(struct route_call *call, Flotilla__Disk__V1__Edit kind,
                      const Flotilla__V1__UpdateUserRequest *asked, void *response)
{
    struct user_change *change =
        begin(call, kind, asked->name, MAX(asked->n_add_certificates, asked->n_remove_certificates),
              response);
    change->edit.added_roles = asked->add_roles;
    change->edit.n_added_roles = asked->n_add_roles;
    change->edit.removed_roles = asked->remove_roles;
    change->edit.n_removed_roles = asked->n_remove_roles;
    for (size_t i = 0; i < asked->n_add_certificates; i++) {
        add(change, CREDENTIAL_KIND(CERTIFICATE), asked->add_certificates[i]);
    }
    for (size_t i = 0; i < asked->n_remove_certificates; i++) {
        withdraw(change, CREDENTIAL_KIND(CERTIFICATE), asked->remove_certificates[i]);
    }
    if (asked->remove_password) {
        withdraw(change, CREDENTIAL_KIND(PASSWORD), "");
    }
    if (asked->password[0] != '\0') {
        submit_with_password(change, asked->password);
    } else {
        submit(change);
    }
}

void route_access_create_user(struct route_call *call)
{
    const Flotilla__V1__CreateUserRequest *request = (const void *)call->request;
    edit_user(call, ACCESS_EDIT(CREATE),
              &(Flotilla__V1__UpdateUserRequest){.name = request->name,
                                                 .add_roles = request->roles,
                                                 .n_add_roles = request->n_roles,
                                                 .password = request->password,
                                                 .add_certificates = request->certificates,
                                                 .n_add_certificates = request->n_certificates},
              ACCESS_RESPONSE(call, create_user));
}

void route_access_update_user(struct route_call *call)
{
    edit_user(call, ACCESS_EDIT(UPDATE), (const void *)call->request,
              ACCESS_RESPONSE(call, update_user));
}

void route_access_put_user(struct route_call *call)
{
    const Flotilla__V1__User *user = ((const Flotilla__V1__PutUserRequest *)call->request)->user;
    if (user == NULL) {
        route_refuse(call, REASON_INVALID_ARGUMENT, "the user is missing");
        return;
    }
    struct user_change *change = begin(call, ACCESS_EDIT(REPLACE), user->name, user->n_credentials,
                                       ACCESS_RESPONSE(call, put_user));
    change->edit.added_roles = user->roles;
    change->edit.n_added_roles = user->n_roles;
    for (size_t i = 0; i < user->n_credentials; i++) {
        const Flotilla__V1__Credential *asked = user->credentials[i];
        StoredCredential *credential =
            add(change, (Flotilla__Disk__V1__CredentialKind)asked->kind, asked->name);
        credential->hash = asked->hash;
        credential->salt = asked->salt;
        credential->cost = asked->cost;
    }
    submit(change);
}

void route_access_delete_user(struct route_call *call)
{
    const Flotilla__V1__DeleteUserRequest *request = (const void *)call->request;
    submit(begin(call, ACCESS_EDIT(DELETE), request->name, 0, ACCESS_RESPONSE(call, delete_user)));
}

/* ---- Tokens ---- */

static char *draw_token(struct route_call *call)
{
    struct platform *platform = call->router->platform;
    char *token = arena_bytes(call->arena, sizeof TOKEN_PREFIX + (size_t)TOKEN_WORDS * WORD_DIGITS);
    char *end = stpcpy(token, TOKEN_PREFIX);
    for (size_t i = 0; i < TOKEN_WORDS; i++) {
        end += snprintf(end, WORD_DIGITS + 1, "%016" PRIx64, platform->random(platform));
    }
    return token;
}

void route_access_create_token(struct route_call *call)
{
    const Flotilla__V1__CreateTokenRequest *request = (const void *)call->request;
    Flotilla__V1__CreateTokenResponse *response = ACCESS_RESPONSE(call, create_token);
    response->token = draw_token(call);
    struct user_change *change = begin(call, ACCESS_EDIT(UPDATE), request->user, 1, response);
    sha256_add(call->router->sha256, slice_from_text(response->token));
    add(change, CREDENTIAL_KIND(TOKEN), request->name)->hash =
        slice_to_field(sha256_finish(call->router->sha256, call->arena));
    submit(change);
}

void route_access_revoke_token(struct route_call *call)
{
    const Flotilla__V1__RevokeTokenRequest *request = (const void *)call->request;
    struct user_change *change =
        begin(call, ACCESS_EDIT(UPDATE), request->user, 1, ACCESS_RESPONSE(call, revoke_token));
    withdraw(change, CREDENTIAL_KIND(TOKEN), request->name);
    submit(change);
}
