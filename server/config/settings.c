/* Lays the sources of settings over each other, checks each value where it came from, and derives
 * what was left out. */
#include "server/config/settings.h"

#include <ctype.h>

#include "server/config/config_file.h"
#include "server/config/resources.h"
#include "server/config/settings_table.h"

/* ---- Texts with a form of their own ---- */

static const char *get_text(const struct settings *settings, const struct flag *flag)
{
    const void *field = (const char *)settings + flag->offset;
    return flag->kind == FLAG_TEXT ? *(const char *const *)field : NULL;
}

static bool parse_text(struct settings *settings, const struct flag *flag, struct refusal *refusal)
{
    const char *text = get_text(settings, flag);
    if (text == NULL) {
        return true;
    }
    switch (flag->offset) {
    case offsetof(struct settings, name):
    case offsetof(struct settings, zone):
        return founder_check_name(text, refusal);
    case offsetof(struct settings, listen):
        return address_parse(text, &settings->client_address, refusal);
    case offsetof(struct settings, peer_listen):
        return address_parse(text, &settings->peer_address, refusal);
    case offsetof(struct settings, http_listen):
        return address_parse(text, &settings->http_address, refusal);
    case offsetof(struct settings, advertise):
        return address_parse_host(text, &(struct rpc_address){0}, refusal);
    case offsetof(struct settings, founders):
        return founder_list_parse(text, &settings->arena, &settings->founder_list, refusal);
    case offsetof(struct settings, join):
        return join_list_parse_addresses(text, &settings->arena, &settings->join_list, refusal);
    case offsetof(struct settings, join_pins):
        return join_list_parse_pins(text, &settings->arena, &settings->join_list, refusal);
    default:
        return text[0] != '\0' || refuse(refusal, EXIT_CODE_CONFIGURATION, "the path is empty");
    }
}

static bool check_text(struct settings *settings, const struct flag *flag, const char *source,
                       enum exit_code exit_code, struct refusal *refusal)
{
    struct refusal cause;
    return parse_text(settings, flag, &cause) ||
           refuse(refusal, exit_code, "%s: %s", source, cause.message);
}

/* ---- The sources ---- */

static bool apply_flags(int argc, char **argv, struct settings *settings, struct refusal *refusal)
{
    struct flag_arguments arguments = {0};
    struct flag_error error;
    bool valid = flags_parse(&(struct flag_set){settings_table, settings}, 1, argc, argv,
                             &arguments, &error) ||
                 refuse(refusal, EXIT_CODE_USAGE, "%s", error.message);
    if (valid && arguments.words.count > 0 && !arguments.wants_help) {
        valid = refuse(refusal, EXIT_CODE_USAGE, "unexpected argument '%s': serve takes only flags",
                       arguments.words.items[0]);
    }
    settings->wants_help = arguments.wants_help;
    VECTOR_FREE(&arguments.words);

    for (const struct flag *flag = settings_table; valid && flag->name != NULL; flag++) {
        char *source = alloc_format("--%s", flag->name);
        valid = check_text(settings, flag, source, EXIT_CODE_USAGE, refusal);
        free(source);
    }
    return valid;
}

static bool apply_environment(struct settings *settings, struct refusal *refusal)
{
    struct flag_error error;
    bool valid = flags_apply_environment((struct flag_set){settings_table, settings}, &error) ||
                 refuse(refusal, EXIT_CODE_CONFIGURATION, "%s", error.message);
    for (const struct flag *flag = settings_table; valid && flag->name != NULL; flag++) {
        valid = check_text(settings, flag, flag->variable, EXIT_CODE_CONFIGURATION, refusal);
    }
    return valid;
}

/* People write `data_dir` and `Data-Dir` for `data-dir`. */
static const char *normalize_key(const char *key, struct arena *arena)
{
    char *name = arena_string(arena, key);
    for (char *next = name; *next != '\0'; next++) {
        *next = (char)(*next == '_' ? '-' : tolower((unsigned char)*next));
    }
    return name;
}

static bool takes_list(const struct flag *flag)
{
    return flag->offset == offsetof(struct settings, founders) ||
           flag->offset == offsetof(struct settings, join) ||
           flag->offset == offsetof(struct settings, join_pins);
}

static bool apply_entry(struct settings *settings, const struct config_entry *entry,
                        const char *source, struct refusal *refusal)
{
    const char *name = normalize_key(entry->key, &settings->arena);
    const struct flag *flag = flags_find(settings_table, name);
    if (flag == NULL) {
        const struct flag *similar = flags_find_similar(settings_table, name);
        return similar != NULL ? refuse(refusal, EXIT_CODE_CONFIGURATION,
                                        "%s: unknown key; did you mean %s?", source, similar->name)
                               : refuse(refusal, EXIT_CODE_CONFIGURATION,
                                        "%s: unknown key; see `flotilla serve --help`", source);
    }
    if (flag->offset == offsetof(struct settings, config)) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION, "%s: one file cannot name another", source);
    }
    if (entry->is_collection && !takes_list(flag)) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION, "%s: expected one value, not a list",
                      source);
    }
    /* Taken as unset, an empty `founders:` would quietly found a cluster of one. */
    if (entry->value == NULL) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION,
                      "%s: no value; give one, or remove the line", source);
    }
    struct flag_error error;
    if (!flag_assign(flag, settings, entry->value, source, &error)) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION, "%s", error.message);
    }
    return check_text(settings, flag, source, EXIT_CODE_CONFIGURATION, refusal);
}

static bool check_entry_is_new(const struct config_file *file, size_t index, const char *source,
                               struct arena *arena, struct refusal *refusal)
{
    const char *name = normalize_key(file->entries[index].key, arena);
    for (size_t i = 0; i < index; i++) {
        if (strcmp(normalize_key(file->entries[i].key, arena), name) == 0) {
            return refuse(refusal, EXIT_CODE_CONFIGURATION, "%s: already set on line %zu", source,
                          file->entries[i].line);
        }
    }
    return true;
}

static bool apply_file(struct settings *settings, struct refusal *refusal)
{
    struct config_file file;
    bool valid = config_file_load(settings->config, &settings->arena, &file, refusal);
    for (size_t i = 0; valid && i < file.count; i++) {
        const struct config_entry *entry = &file.entries[i];
        char *source =
            alloc_format("%s line %zu: %.64s", settings->config, entry->line, entry->key);
        valid = check_entry_is_new(&file, i, source, &settings->arena, refusal) &&
                apply_entry(settings, entry, source, refusal);
        free(source);
    }
    return valid;
}

/* ---- What was left out ---- */

static bool derive_listener(const struct settings *settings, const char *flag, unsigned distance,
                            struct rpc_address *address, struct refusal *refusal)
{
    if (address->port != 0) {
        return true;
    }
    if (settings->client_address.port + distance > UINT16_MAX) {
        return refuse(refusal, EXIT_CODE_USAGE, "no port follows that of --listen: give %s", flag);
    }
    *address = settings->client_address;
    address->port = (uint16_t)(address->port + distance);
    return true;
}

static bool check_listeners_differ(const struct settings *settings, struct refusal *refusal)
{
    return !(address_overlaps(&settings->client_address, &settings->peer_address) ||
             address_overlaps(&settings->client_address, &settings->http_address) ||
             address_overlaps(&settings->peer_address, &settings->http_address)) ||
           refuse(
               refusal, EXIT_CODE_CONFIGURATION,
               "--listen, --peer-listen and --http-listen need different ports, not %u, %u and %u",
               settings->client_address.port, settings->peer_address.port,
               settings->http_address.port);
}

static bool check_way_in(const struct settings *settings, struct refusal *refusal)
{
    if (settings->founders != NULL && settings->join != NULL) {
        return refuse(refusal, EXIT_CODE_USAGE,
                      "give --founders or --join, not both: with --founders, a node also joins a "
                      "cluster that exists already");
    }
    if (settings->join_pins != NULL && settings->join == NULL) {
        return refuse(refusal, EXIT_CODE_USAGE, "--join-pins needs --join");
    }
    if (settings->name == NULL && (settings->founders != NULL || settings->join != NULL)) {
        return refuse(refusal, EXIT_CODE_USAGE, "--name is required with --founders or --join");
    }
    return true;
}

static bool derive_rest(struct settings *settings, struct refusal *refusal)
{
    if (settings->data_dir == NULL) {
        return refuse(refusal, EXIT_CODE_USAGE, "--data-dir is required");
    }
    if (!check_way_in(settings, refusal) ||
        !derive_listener(settings, "--peer-listen", 1, &settings->peer_address, refusal) ||
        !derive_listener(settings, "--http-listen", 2, &settings->http_address, refusal) ||
        !check_listeners_differ(settings, refusal)) {
        return false;
    }
    settings->name = settings->name != NULL ? settings->name : "n1";
    settings->zone = settings->zone != NULL ? settings->zone : "";
    struct resources resources = resources_find();
    if (settings->loops == 0) {
        settings->loops = MIN(resources_choose_loops(resources), SETTINGS_MAX_LOOPS);
    }
    if (settings->cache_bytes == 0) {
        settings->cache_bytes = resources_choose_cache_bytes(resources);
    }
    if (settings->founders == NULL && settings->join == NULL) {
        settings->founder_list = founder_list_make_single(settings->name, &settings->arena);
    }
    return true;
}

bool settings_load(int argc, char **argv, struct settings *settings, struct refusal *refusal)
{
    *settings = (struct settings){0};
    flags_apply_defaults((struct flag_set){settings_table, settings});
    if (!apply_flags(argc, argv, settings, refusal)) {
        return false;
    }
    if (settings->wants_help) {
        return true;
    }
    /* The first round finds the file; the second takes back what the file must not override. */
    if (!apply_environment(settings, refusal) || !apply_flags(argc, argv, settings, refusal)) {
        return false;
    }
    if (settings->config != NULL &&
        !(apply_file(settings, refusal) && apply_environment(settings, refusal) &&
          apply_flags(argc, argv, settings, refusal))) {
        return false;
    }
    return derive_rest(settings, refusal);
}

bool settings_list_self(const struct settings *settings)
{
    return founder_list_find(&settings->founder_list, settings->name) <
           settings->founder_list.count;
}

void settings_free(struct settings *settings)
{
    arena_free(&settings->arena);
}
