/* Checks all that can be checked before anything is written, prepares the process, and runs the
 * node. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "server/cli/commands.h"
#include "server/cli/help.h"
#include "server/config/settings_table.h"
#include "server/disk/stops.h"
#include "server/enrolment.h"
#include "server/node.h"

/* The signals stay blocked in every thread until the process ends, so none can cut a stop short. */
static int open_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void raise_open_files_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static bool check_way_in(const struct settings *settings, const struct data_directory *directory,
                         struct refusal *refusal)
{
    if (directory->admission == NULL) {
        return enrolment_check_settings(settings, directory, refusal);
    }
    if (directory->set_aside.count > 0) {
        LOG_INFO("%s holds damaged data that was set aside; it is yours to delete",
                 directory->set_aside.latest.text);
    }
    if (settings->founders != NULL &&
        memcmp(directory->stamp.list_digest, settings->founder_list.digest, STAMP_DIGEST_BYTES) !=
            0) {
        LOG_INFO("ignoring --founders: %s belongs to a cluster already", settings->data_dir);
    }
    return true;
}

/* These leave their record in the directory, as they do when they are found later. */
static void stop_if_disk_is_bad(const struct refusal *refusal)
{
    if (refusal->exit_code == EXIT_CODE_DAMAGED || refusal->exit_code == EXIT_CODE_STORAGE) {
        fatal_stop((enum fatal_cause)refusal->exit_code, "%s", refusal->message);
    }
}

static bool serve(const struct settings *settings, struct refusal *refusal)
{
    logging_set_level((enum logging_level)settings->log_level);
    logging_set_format((enum logging_format)settings->log_format);
    raise_open_files_limit();
    /* Both then show as the error of a write. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    int signal_fd = open_signals();
    if (signal_fd < 0) {
        return refuse(refusal, EXIT_CODE_TEMPORARY, "cannot wait for signals: %m");
    }

    struct data_directory directory;
    disk_stops_record_in(settings->data_dir);
    bool clean = data_directory_open(settings, &directory, refusal);
    stop_if_disk_is_bad(refusal);
    if (clean) {
        clean = check_way_in(settings, &directory, refusal);
        if (clean && !node_run(settings, &directory, signal_fd, refusal)) {
            stop_if_disk_is_bad(refusal);
            clean = false;
        }
        data_directory_close(&directory);
    }
    close(signal_fd);
    return clean;
}

static int serve_main(int argc, char **argv)
{
    struct settings settings;
    struct refusal refusal = {0};
    if (!settings_load(argc, argv, &settings, &refusal)) {
        (void)fprintf(stderr, "flotilla serve: %s\nSee `flotilla serve --help`.\n",
                      refusal.message);
    } else if (settings.wants_help) {
        help_print_command(&serve_command, stdout);
    } else if (serve(&settings, &refusal)) {
        LOG_INFO("stopped");
    } else {
        LOG_ERROR("stopping with exit code %d: %s", (int)refusal.exit_code, refusal.message);
    }
    settings_free(&settings);
    return (int)refusal.exit_code;
}

const struct command serve_command = {
    .name = "serve",
    .arguments = "--data-dir DIR",
    .summary = "Run one node",
    .details = "It runs until SIGTERM or Ctrl-C. A flag overrides its variable, and a\n"
               "variable overrides its key in the --config file. SIGHUP reloads the secret and\n"
               "the certificates.\n"
               "\n"
               "Exit codes: 0 clean stop, 64 usage, 65 damaged data, 69 state machine failed,\n"
               "73 or 74 storage failed, 75 port or directory in use, 76 unsupported version,\n"
               "78 bad configuration, or not a member.",
    .examples =
        "# A cluster of one node\n"
        "flotilla serve --data-dir ./data\n"
        "\n"
        "# One of three. Copy the secret to each machine, and change only --name.\n"
        "flotilla secret secret\n"
        "flotilla serve --name n1 --data-dir /var/lib/flotilla --secret-file secret \\\n"
        "    --listen 0.0.0.0:7400 --founders n1=host1:7401,n2=host2:7401,n3=host3:7401 \\\n"
        "    --admin-password-file password --tls-cert-file node.crt --tls-key-file node.key\n"
        "\n"
        "# One more\n"
        "flotilla serve --name n4 --data-dir /var/lib/flotilla --secret-file secret \\\n"
        "    --listen 0.0.0.0:7400 --join host1:7401,host2:7401",
    .flags = settings_table,
    .main = serve_main,
};
