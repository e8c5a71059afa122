/* Reads each file, and hashes what it holds. */
#include "server/access/first_admin.h"

#include "base/password.h"
#include "base/sha256.h"
#include "server/access/credential_file.h"
#include "server/runtime/system.h"

#define FIRST_TOKEN_NAME "founding"

static StoredCredential *add(struct first_admin *admin, Flotilla__Disk__V1__CredentialKind kind,
                             struct arena *arena)
{
    StoredCredential *credential =
        message_create(&flotilla__disk__v1__credential__descriptor, arena);
    credential->kind = kind;
    return admin->credentials[admin->count++] = credential;
}

static bool add_password(struct first_admin *admin, const char *path, const char *password,
                         struct arena *arena, struct refusal *refusal)
{
    struct status status;
    if (!catalog_check_password(slice_from_text(password), &status)) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION, "%s: %s", path, status.message);
    }
    StoredCredential *credential = add(admin, CREDENTIAL_KIND(PASSWORD), arena);
    credential->cost = PASSWORD_DEFAULT_COST;
    credential->salt =
        (ProtobufCBinaryData){PASSWORD_SALT_BYTES, arena_bytes(arena, PASSWORD_SALT_BYTES)};
    credential->hash =
        (ProtobufCBinaryData){PASSWORD_HASH_BYTES, arena_bytes(arena, PASSWORD_HASH_BYTES)};
    system_fill_random(credential->salt.data, credential->salt.len);
    password_hash(slice_from_text(password), slice_from_field(credential->salt), credential->cost,
                  credential->hash.data);
    return true;
}

static bool add_token(struct first_admin *admin, const char *path, const char *token,
                      struct arena *arena, struct refusal *refusal)
{
    if (!credential_check_token(token, path, refusal)) {
        return false;
    }
    StoredCredential *credential = add(admin, CREDENTIAL_KIND(TOKEN), arena);
    credential->name = FIRST_TOKEN_NAME;
    struct sha256 *hashing = sha256_create();
    sha256_add(hashing, slice_from_text(token));
    credential->hash = slice_to_field(sha256_finish(hashing, arena));
    sha256_destroy(hashing);
    return true;
}

bool first_admin_load(struct first_admin *admin, const struct settings *settings,
                      struct arena *arena, struct refusal *refusal)
{
    const struct {
        const char *path;
        bool (*add)(struct first_admin *, const char *, const char *, struct arena *,
                    struct refusal *);
    } files[] = {{settings->admin_password_file, add_password},
                 {settings->admin_token_file, add_token}};
    *admin = (struct first_admin){0};
    struct arena texts = {0};
    bool loaded = true;
    for (size_t i = 0; loaded && i < COUNT_OF(files); i++) {
        if (files[i].path != NULL) {
            const char *text = credential_file_read(files[i].path, &texts, refusal);
            loaded = text != NULL && files[i].add(admin, files[i].path, text, arena, refusal);
        }
    }
    arena_free(&texts);
    return loaded;
}
