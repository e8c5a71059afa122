/* Polls quickly at first and then once a second. Each call may go to another node, so the wait
 * outlasts the one that it began on. */
#include "server/cli/waiting.h"

#include <stdarg.h>

#include "base/macros.h"
#include "base/quantity.h"
#include "server/cli/output.h"
#include "server/runtime/system.h"
#include "server/text/text.h"

enum { FIRST_PAUSE_MS = 20, MAX_PAUSE_MS = 1000, FIRST_NOTE_MS = 2000, NOTE_INTERVAL_MS = 10000 };

bool waiting_describe(struct waiting *waiting, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    (void)vsnprintf(waiting->progress, sizeof waiting->progress, format, values);
    va_end(values);
    return false;
}

static bool ask(struct cli *cli, struct waiting *waiting)
{
    arena_reset(&waiting->arena);
    cli->failure = (struct failure){0};
    waiting->reply = client_call(&cli->client, waiting->method, waiting->request, &waiting->arena,
                                 &cli->failure);
    return waiting->reply != NULL ? waiting->is_over(waiting)
                                  : waiting_describe(waiting, "%s", cli->failure.message);
}

static bool was_refused(const struct cli *cli)
{
    enum cli_exit exit_code = cli->failure.exit_code;
    return exit_code != CLI_OK && exit_code != CLI_UNAVAILABLE && exit_code != CLI_OUTCOME_UNKNOWN;
}

static bool ask_until_over(struct cli *cli, struct waiting *waiting, uint64_t wait_ms)
{
    uint64_t deadline_ms = system_now_ms() + wait_ms;
    uint64_t next_note_ms = system_now_ms() + FIRST_NOTE_MS;
    uint64_t pause_ms = FIRST_PAUSE_MS;
    while (!ask(cli, waiting)) {
        uint64_t now_ms = system_now_ms();
        if (was_refused(cli) || now_ms >= deadline_ms) {
            return false;
        }
        if (waiting->total_count > 0 && !output_is_json(cli) && progress_has_terminal()) {
            progress_show(&waiting->bar, waiting->done_count, waiting->total_count, "%s",
                          waiting->progress);
        } else if (now_ms >= next_note_ms && !output_is_json(cli)) {
            output_note("waiting: %s",
                        text_escape(slice_from_text(waiting->progress), &waiting->arena));
            next_note_ms = now_ms + NOTE_INTERVAL_MS;
        }
        /* The node that answered may be the one that is behind or cut off. */
        client_move_on(&cli->client);
        endpoints_wait(&cli->client.endpoints, MIN(pause_ms, deadline_ms - now_ms), NULL);
        pause_ms = MIN(pause_ms + pause_ms / 4, (uint64_t)MAX_PAUSE_MS);
    }
    return true;
}

bool waiting_run(struct cli *cli, struct waiting *waiting, uint64_t wait_ms)
{
    bool is_over = ask_until_over(cli, waiting, wait_ms);
    progress_clear(&waiting->bar);
    return is_over;
}

bool waiting_give_up(struct cli *cli, const struct waiting *waiting, uint64_t wait_ms)
{
    if (was_refused(cli)) {
        return false;
    }
    return failure_set(&cli->failure, "IN_PROGRESS", "not finished after %s (%s), but it goes on",
                       quantity_format_duration(wait_ms).text, waiting->progress);
}
