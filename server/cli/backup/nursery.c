/* The node is a child process that listens on loopback, so its directory is made by the same code
 * as any other. */
#include "server/cli/backup/nursery.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/macros.h"
#include "server/cli/backup/caller.h"
#include "server/config/settings_table.h"
#include "server/directory_lock.h"
#include "server/runtime/system.h"
#include "storage/stamp.h"

#define DRAFT_NAME "restore.partial"
#define NODE_FOLDER "node"

enum { START_MS = 60 * 1000, POLL_US = 10 * 1000, MAX_STARTS = 3, MAX_OPEN_FOLDERS = 16 };

static char *join(struct cli *cli, const char *first, const char *between, const char *second)
{
    char *joined = alloc_format("%s%s%s", first, between, second);
    char *kept = arena_string(&cli->arena, joined);
    free(joined);
    return kept;
}

static bool fail_in_directory(struct cli *cli, const struct nursery *nursery)
{
    return failure_set(&cli->failure, "IO_ERROR", "cannot write in %s: %m", nursery->directory);
}

/* ---- The directory ---- */

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts;
    (void)kind;
    (void)place;
    return remove(path);
}

static bool remove_tree(const char *path)
{
    return nftw(path, remove_entry, MAX_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT;
}

static bool is_dots(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
}

static bool check_empty(struct cli *cli, const struct nursery *nursery)
{
    DIR *folder = opendir(nursery->directory);
    if (folder == NULL) {
        return fail_in_directory(cli, nursery);
    }
    const struct dirent *entry = NULL;
    while ((entry = readdir(folder)) != NULL &&
           (is_dots(entry) || strcmp(entry->d_name, DRAFT_NAME) == 0 ||
            strcmp(entry->d_name, "lost+found") == 0)) {
    }
    bool ok = entry == NULL || failure_set(&cli->failure, "ALREADY_EXISTS",
                                           "%s is not empty (it holds '%s'); give --data-dir an "
                                           "empty or new directory",
                                           nursery->directory, entry->d_name);
    closedir(folder);
    return ok;
}

bool nursery_claim(struct cli *cli, struct nursery *nursery)
{
    struct refusal refusal;
    nursery->lock_fd = directory_lock_take(nursery->directory, &refusal);
    nursery->is_locked = nursery->lock_fd >= 0;
    if (!nursery->is_locked) {
        return failure_set(&cli->failure,
                           refusal.exit_code == EXIT_CODE_TEMPORARY ? "ALREADY_EXISTS" : "IO_ERROR",
                           "%s", refusal.message);
    }
    if (!check_empty(cli, nursery)) {
        return false;
    }
    const char *path = join(cli, nursery->directory, "/", DRAFT_NAME);
    if (!remove_tree(path) || mkdir(path, 0700) != 0 || fsync(nursery->lock_fd) != 0) {
        return fail_in_directory(cli, nursery);
    }
    nursery->draft_path = path;
    return true;
}

/* The stamp goes last, since that makes the directory a node's. */
static bool move_files_up(struct cli *cli, const struct nursery *nursery)
{
    DIR *folder = opendir(join(cli, nursery->draft_path, "/", NODE_FOLDER));
    if (folder == NULL) {
        return fail_in_directory(cli, nursery);
    }
    int to = nursery->lock_fd;
    bool ok = true;
    errno = 0;
    for (const struct dirent *entry; ok && (entry = readdir(folder)) != NULL;) {
        ok = is_dots(entry) || strcmp(entry->d_name, STAMP_FILE_NAME) == 0 ||
             renameat(dirfd(folder), entry->d_name, to, entry->d_name) == 0;
    }
    ok = (ok && errno == 0 && fsync(to) == 0 &&
          renameat(dirfd(folder), STAMP_FILE_NAME, to, STAMP_FILE_NAME) == 0 && fsync(to) == 0) ||
         fail_in_directory(cli, nursery);
    closedir(folder);
    return ok;
}

/* ---- The node ---- */

/* Other settings could make it join a cluster, or listen beyond this machine. */
static void clear_settings(void)
{
    static const char kept[] = " peer-cert-file peer-key-file peer-ca-file loops cache-size "
                               "min-free-space split-size ";
    for (const struct flag *flag = settings_table; flag->name != NULL; flag++) {
        char *word = alloc_format(" %s ", flag->name);
        if (flag->variable != NULL && strstr(kept, word) == NULL) {
            unsetenv(flag->variable);
        }
        free(word);
    }
}

static bool find_free_ports(uint16_t ports[DEV_PORT_COUNT])
{
    int sockets[DEV_PORT_COUNT];
    bool ok = true;
    for (size_t i = 0; i < DEV_PORT_COUNT; i++) {
        struct sockaddr_in address = {.sin_family = AF_INET,
                                      .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
        socklen_t size = sizeof address;
        sockets[i] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        ok = ok && sockets[i] >= 0 && bind(sockets[i], (struct sockaddr *)&address, size) == 0 &&
             getsockname(sockets[i], (struct sockaddr *)&address, &size) == 0;
        ports[i] = ntohs(address.sin_port);
    }
    for (size_t i = 0; i < DEV_PORT_COUNT; i++) {
        if (sockets[i] >= 0) {
            close(sockets[i]);
        }
    }
    return ok;
}

static bool spawn(struct cli *cli, struct nursery *nursery)
{
    uint16_t ports[DEV_PORT_COUNT];
    if (!find_free_ports(ports)) {
        return failure_set(&cli->failure, "IO_ERROR", "cannot listen on " DEV_HOST ": %m");
    }
    char addresses[DEV_PORT_COUNT][sizeof DEV_HOST ":65535"];
    for (size_t i = 0; i < DEV_PORT_COUNT; i++) {
        (void)snprintf(addresses[i], sizeof addresses[i], DEV_HOST ":%u", ports[i]);
    }
    char *arguments[] = {
        "/proc/self/exe",
        "serve",
        join(cli, "--name", "=", nursery->node_name),
        join(cli, "--data-dir=", nursery->draft_path, "/" NODE_FOLDER),
        join(cli, "--listen", "=", addresses[DEV_PORT_CLIENT]),
        join(cli, "--peer-listen", "=", addresses[DEV_PORT_PEER]),
        join(cli, "--http-listen", "=", addresses[DEV_PORT_HTTP]),
        NULL,
    };
    nursery->node = (struct dev_child){
        .name = nursery->node_name,
        .log_path = join(cli, nursery->draft_path, "/", "node.log"),
        .client_address = arena_string(&cli->arena, addresses[DEV_PORT_CLIENT]),
        .http_port = ports[DEV_PORT_HTTP],
        .arguments =
            memcpy(arena_bytes(&cli->arena, sizeof arguments), arguments, sizeof arguments),
    };
    struct refusal refusal;
    return dev_child_start(&nursery->node, &refusal) ||
           failure_set(&cli->failure, "IO_ERROR", "%s", refusal.message);
}

/* Returns its exit code, or -1 if it still runs. */
static int reap(struct nursery *nursery, int options)
{
    int outcome = 0;
    pid_t found = 0;
    while ((found = waitpid(nursery->node.pid, &outcome, options)) < 0 && errno == EINTR) {
    }
    if (found == 0) {
        return -1;
    }
    nursery->node.pid = 0;
    return WIFEXITED(outcome) ? WEXITSTATUS(outcome) : 128 + WTERMSIG(outcome);
}

static bool fail_for_node(struct cli *cli, const struct nursery *nursery, int exit_code)
{
    dev_child_show_log(&nursery->node);
    return failure_set(&cli->failure, "IO_ERROR", "the new node has stopped with exit code %d",
                       exit_code);
}

bool nursery_start(struct cli *cli, struct nursery *nursery)
{
    clear_settings();
    uint64_t deadline_ms = system_now_ms() + START_MS;
    unsigned start_count = 0;
    do {
        if (nursery->node.pid == 0 && (start_count++, !spawn(cli, nursery))) {
            return false;
        }
        usleep(POLL_US);
        /* Another process may have taken a port meanwhile. */
        int exit_code = reap(nursery, WNOHANG);
        if (exit_code >= 0 && (exit_code != EXIT_CODE_TEMPORARY || start_count == MAX_STARTS)) {
            return fail_for_node(cli, nursery, exit_code);
        }
        if (system_now_ms() > deadline_ms) {
            return failure_set(&cli->failure, "TIMEOUT", "the new node did not get ready");
        }
        if (!caller_check_running(&cli->failure)) {
            return false;
        }
    } while (nursery->node.pid == 0 || !dev_child_is_ready(&nursery->node));
    struct endpoint_list endpoints = {.flag = "--data-dir",
                                      .addresses = nursery->node.client_address};
    return client_open(&nursery->client, &endpoints, cli->common.timeout_ms, true, &cli->failure);
}

bool nursery_close(struct cli *cli, struct nursery *nursery, bool is_whole)
{
    client_close(&nursery->client);
    if (nursery->node.pid != 0) {
        kill(nursery->node.pid, SIGTERM);
        int exit_code = reap(nursery, 0);
        /* One that is still starting does not catch the signal yet. */
        if (exit_code != 0 && (is_whole || exit_code != 128 + SIGTERM)) {
            is_whole = fail_for_node(cli, nursery, exit_code);
        }
    }
    is_whole = is_whole && move_files_up(cli, nursery);
    if (nursery->draft_path != NULL) {
        remove_tree(nursery->draft_path);
    }
    if (nursery->is_locked) {
        close(nursery->lock_fd);
    }
    return is_whole;
}
