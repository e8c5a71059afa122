/* A line names a call's subject and its caller, and nothing else of the request. */
#include "server/metrics/recorder.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/logging.h"
#include "base/macros.h"
#include "base/message_field.h"
#include "groups/routing/access/access.h"
#include "groups/routing/route_call.h"
#include "server/services/gateway.h"

enum { MAX_DESCRIPTION_BYTES = 512, SPARE_TALLIES = 64 };

/* etcd's keep their package, since it too has a `KV/Put`. */
static const char *name_method(const struct route *route)
{
    static const char ours[] = "/flotilla.";
    bool is_ours = strncmp(route->path, ours, sizeof ours - 1) == 0;
    return (is_ours ? strrchr(route->path, '.') : route->path) + 1;
}

static bool is_action(const struct route *route)
{
    static const char *const data_methods[] = {
        "KV/", "Log/", "Mirror/Copy", "Mirror/Update", "etcdserverpb.KV/", "etcdserverpb.Lease/"};
    for (size_t i = 0; i < COUNT_OF(data_methods); i++) {
        if (strncmp(name_method(route), data_methods[i], strlen(data_methods[i])) == 0) {
            return false;
        }
    }
    return route->effect == ROUTE_WRITES;
}

/* Empty if the request names nothing. */
static const char *find_subject(const ProtobufCMessage *request)
{
    static const char *const names[] = {"name", "group", "keyspace", "node", "user", "role"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const ProtobufCFieldDescriptor *field;
        void *const *value = message_find_field(request, names[i], &field);
        if (value == NULL || field->label == PROTOBUF_C_LABEL_REPEATED) {
            continue;
        }
        if (field->type == PROTOBUF_C_TYPE_MESSAGE && *value != NULL) {
            return find_subject(*value);
        }
        if (field->type == PROTOBUF_C_TYPE_STRING && *(const char *)*value != '\0') {
            return *value;
        }
    }
    return "";
}

static void describe(const struct finished_call *call, uint64_t duration_ms,
                     char text[MAX_DESCRIPTION_BYTES])
{
    const struct route_call *routed = call->routed;
    const char *subject = find_subject(routed->request);
    const char *user = routed->user_name != NULL
                           ? routed->user_name
                           : access_name_caller(routed->router, routed->caller);
    /* The subject comes last: in a refused call it can be any text. */
    (void)snprintf(text, MAX_DESCRIPTION_BYTES, "%s by %s from %s: %s after %" PRIu64 " ms%s%.160s",
                   name_method(call->route), user, call->remote_host,
                   reason_get_name(call->status->reason), duration_ms,
                   subject[0] != '\0' ? ", on " : "", subject);
}

static void log_call(const struct recorder *recorder, const struct finished_call *call,
                     bool is_admin_action, uint64_t duration_ms)
{
    enum reason reason = call->status->reason;
    char text[MAX_DESCRIPTION_BYTES];
    if (reason == REASON_UNAUTHENTICATED || reason == REASON_PERMISSION_DENIED) {
        describe(call, duration_ms, text);
        LOG_FEW_WARN("refused call: %s", text);
    } else if (is_admin_action && reason != REASON_OVERLOADED) {
        describe(call, duration_ms, text);
        LOG_INFO("admin action: %s", text);
    } else if (recorder->slow_call_ms != 0 && duration_ms >= recorder->slow_call_ms) {
        describe(call, duration_ms, text);
        LOG_FEW_WARN("slow call: %s", text);
    }
}

static void forget_deleted_keyspaces(struct recorder *recorder, const struct directory *directory)
{
    struct tally *tally = NULL;
    struct tally *next = NULL;
    HASH_ITER (hh, recorder->by_keyspace.first, tally, next) {
        if (directory_get_keyspace(directory, tally->key) == NULL) {
            tallies_remove(&recorder->by_keyspace, tally);
        }
    }
}

void recorder_note(struct recorder *recorder, const struct finished_call *call)
{
    uint64_t duration_us = (uv_hrtime() - call->started_ns) / 1000;
    struct tally *method = tallies_get(&recorder->by_method, (uintptr_t)call->route);
    if (method->name == NULL) {
        method->name = name_method(call->route);
        method->is_action = is_action(call->route);
    }
    tally_add(method, call->status->reason, duration_us);
    if (call->routed->keyspace_id != 0) {
        const struct directory *directory = route_get_directory(call->routed);
        tally_add(tallies_get(&recorder->by_keyspace, call->routed->keyspace_id),
                  call->status->reason, duration_us);
        if (HASH_COUNT(recorder->by_keyspace.first) >
            2 * directory_count_keyspaces(directory) + SPARE_TALLIES) {
            forget_deleted_keyspaces(recorder, directory);
        }
    }
    log_call(recorder, call, method->is_action, duration_us / 1000);
}

void recorder_free(struct recorder *recorder)
{
    tallies_free(&recorder->by_method);
    tallies_free(&recorder->by_keyspace);
}
