/* `probe`. */
#include <errno.h>
#include <http_parser.h>
#include <poll.h>
#include <unistd.h>

#include "base/macros.h"
#include "rpc/transport/dialer.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/cli/waiting.h"
#include "server/config/address.h"
#include "server/runtime/system.h"
#include "server/text/text.h"

enum { PAUSE_MS = 100, MAX_ANSWER_BYTES = 2048 };

struct probe_options {
    bool asks_liveness;
    uint64_t wait_ms;
};

static const struct flag probe_flags[] = {
    {"live", FLAG_SWITCH, offsetof(struct probe_options, asks_liveness),
     .help = "Ask only whether the process lives: /healthz"},
    {"wait", FLAG_DURATION, offsetof(struct probe_options, wait_ms), "DURATION",
     "How long to go on asking", "0", .max = WAITING_MAX_MS},
    {0},
};

static void on_dialled(void *context, int result)
{
    *(int *)context = result;
}

/* A descriptor, or a libuv error. */
static int dial(const struct rpc_address *address, uint64_t timeout_ms)
{
    uv_loop_t loop;
    system_init_loop(&loop);
    int result = UV_ECANCELED;
    rpc_dialer_start(&loop, address, timeout_ms, on_dialled, &result);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    return result;
}

/* Reads until the node closes or the answer is full. Returns its size, or a libuv error. */
static ssize_t exchange(int fd, const char *request, char *answer, uint64_t deadline_ms)
{
    if (send(fd, request, strlen(request), MSG_NOSIGNAL) < 0) {
        return -errno;
    }
    ssize_t size = 0;
    for (ssize_t added = 1; added > 0 && size < MAX_ANSWER_BYTES; size += added) {
        uint64_t now_ms = system_now_ms();
        if (now_ms >= deadline_ms ||
            poll(&(struct pollfd){fd, POLLIN, 0}, 1, (int)(deadline_ms - now_ms)) == 0) {
            return UV_ETIMEDOUT;
        }
        added = recv(fd, answer + size, (size_t)(MAX_ANSWER_BYTES - size), 0);
        if (added < 0) {
            return -errno;
        }
    }
    return size;
}

static int take_body(http_parser *parser, const char *bytes, size_t size)
{
    *(struct slice *)parser->data = slice_make(bytes, size - (bytes[size - 1] == '\n'));
    return 0;
}

static bool judge(struct cli *cli, const char *where, struct slice answer, struct arena *arena)
{
    struct slice body = SLICE_EMPTY;
    http_parser parser = {.data = &body};
    http_parser_init(&parser, HTTP_RESPONSE);
    http_parser_execute(&parser, &(http_parser_settings){.on_body = take_body},
                        (const char *)answer.data, answer.size);
    if (parser.status_code == HTTP_STATUS_SERVICE_UNAVAILABLE) {
        return failure_set(&cli->failure, "NOT_READY", "%s says: %s", where,
                           text_escape(body, arena));
    }
    return (parser.status_code == HTTP_STATUS_OK && slice_equal(body, slice_from_text("ok"))) ||
           failure_set(&cli->failure, "NOT_READY",
                       "%s does not answer as a node's --http-listen does", where);
}

static bool ask(struct cli *cli, const struct rpc_address *address, const char *path,
                struct arena *arena)
{
    const char *where = address_format(address, arena);
    uint64_t deadline_ms = system_now_ms() + cli->common.timeout_ms;
    char answer[MAX_ANSWER_BYTES];
    int fd = dial(address, cli->common.timeout_ms);
    ssize_t size = fd;
    if (fd >= 0) {
        char *request =
            alloc_format("GET %s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n", path, where);
        size = exchange(fd, request, answer, deadline_ms);
        free(request);
        close(fd);
    }
    return size >= 0 ? judge(cli, where, slice_make(answer, (size_t)size), arena)
                     : failure_set(&cli->failure, "NOT_READY", "no answer from %s: %s", where,
                                   uv_strerror((int)size));
}

static bool run_probe(struct cli *cli, const void *untyped)
{
    const struct probe_options *options = untyped;
    struct rpc_address address;
    struct refusal refusal;
    if (!address_parse(cli->word_count > 0 ? cli->words[0] : "127.0.0.1:7402", &address,
                       &refusal)) {
        return CLI_FAIL_USAGE(cli, "%s", refusal.message);
    }
    uint64_t deadline_ms = system_now_ms() + options->wait_ms;
    for (;; uv_sleep(PAUSE_MS)) {
        struct arena arena = {0};
        cli->failure = (struct failure){0};
        bool is_well = ask(cli, &address, options->asks_liveness ? "/healthz" : "/readyz", &arena);
        arena_free(&arena);
        if (is_well) {
            break;
        }
        if (system_now_ms() >= deadline_ms) {
            return false;
        }
    }
    const char *state = options->asks_liveness ? "live" : "ready";
    if (output_is_json(cli)) {
        output_json(json_pack("{sb}", state, true));
    } else {
        puts(state);
    }
    return true;
}

const struct command probe_command = {
    .name = "probe",
    .arguments = "[HOST:PORT]",
    .summary = "Ask one node whether it is ready",
    .details = "It gets /readyz from the node's HTTP port, 127.0.0.1:7402 by default, and needs\n"
               "no credential. It exits with 0 if the node is ready, and with 1 if it is not or\n"
               "does not answer, as a container's health check should.",
    .examples = "flotilla probe\n"
                "flotilla probe db2.example:7402 --wait 10m",
    .flags = probe_flags,
    .options_size = sizeof(struct probe_options),
    .run = run_probe,
    .ignores_endpoints = true,
};
