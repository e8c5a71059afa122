/* Checks all that can be checked before anything is written, prepares the process, and runs the
 * node. */
#include "server/serve.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "server/founding/agreement.h"
#include "server/node.h"

/* The signals stay blocked in every thread until the process ends, so a second one does nothing. */
static int open_stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

static void raise_open_files_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static size_t count_founders(const struct settings *settings, const struct stamp *stamp)
{
    struct arena arena = {0};
    struct founding founding = {.founder_count = settings->founder_list.count};
    if (stamp->founded) {
        agreement_decode(buffer_slice(&stamp->agreement), &arena, &founding);
    }
    arena_free(&arena);
    return founding.founder_count;
}

static bool check_founders(const struct settings *settings, const struct stamp *stamp,
                           struct refusal *refusal)
{
    const struct founder_list *list = &settings->founder_list;
    if (!stamp->founded && founder_list_find(list, settings->name) == list->count) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION,
                      "this node, %s, is not among the --founders; correct --name or the list",
                      settings->name);
    }
    if (settings->secret_file == NULL && count_founders(settings, stamp) > 1) {
        return refuse(
            refusal, EXIT_CODE_CONFIGURATION,
            "a cluster of several nodes needs --secret-file, with the same secret on each");
    }
    if (stamp->founded && settings->founders != NULL &&
        memcmp(stamp->list_digest, list->digest, STAMP_DIGEST_BYTES) != 0) {
        LOG_WARN("ignoring --founders: %s is founded already, with another list",
                 settings->data_dir);
    }
    return true;
}

static bool serve(const struct settings *settings, struct refusal *refusal)
{
    struct secret secret = {0};
    if (settings->secret_file != NULL && !secret_load(settings->secret_file, &secret, refusal)) {
        return false;
    }
    logging_set_level((enum logging_level)settings->log_level);
    raise_open_files_limit();
    /* Both then show as the error of a write. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    int stop_fd = open_stop_signals();
    if (stop_fd < 0) {
        return refuse(refusal, EXIT_CODE_TEMPORARY, "cannot wait for signals: %m");
    }

    struct data_directory directory;
    bool clean = data_directory_open(settings, &directory, refusal);
    if (clean) {
        clean = check_founders(settings, &directory.stamp, refusal) &&
                node_run(settings, &secret, &directory, stop_fd, refusal);
        data_directory_close(&directory);
    }
    close(stop_fd);
    return clean;
}

int serve_main(int argc, char **argv)
{
    struct settings settings;
    struct refusal refusal = {0};
    if (!settings_load(argc, argv, &settings, &refusal)) {
        (void)fprintf(stderr, "flotilla serve: %s\nSee `flotilla serve --help`.\n",
                      refusal.message);
    } else if (settings.wants_help) {
        settings_print_help(stdout);
    } else if (serve(&settings, &refusal)) {
        LOG_INFO("stopped");
    } else {
        LOG_ERROR("stopping with exit code %d: %s", (int)refusal.exit_code, refusal.message);
    }
    settings_free(&settings);
    return (int)refusal.exit_code;
}
