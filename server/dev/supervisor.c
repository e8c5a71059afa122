/* One thread that blocks its signals and waits for them, looking at the nodes in between. */
#include "server/dev/supervisor.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/macros.h"
#include "base/vector.h"
#include "server/dev/child.h"
#include "server/runtime/system.h"

enum {
    STARTING_POLL_MS = 20,
    RUNNING_POLL_MS = 250,
    RESTART_DELAY_MS = 5000,
    STOP_TIMEOUT_MS = 30 * 1000,
};

struct supervised {
    struct dev_child child;
    uint64_t restart_at_ms; /* Zero unless a restart is due. */
};

struct supervisor {
    const struct dev_layout *layout;
    VECTOR(struct supervised) nodes;
    sigset_t signals;
    enum { STARTING, RUNNING, STOPPING } phase;
    uint64_t kill_at_ms;
    int exit_code;
};

static void signal_all(struct supervisor *supervisor, int number)
{
    VECTOR_FOREACH (node, &supervisor->nodes) {
        if (node->child.pid != 0) {
            kill(node->child.pid, number);
        }
    }
}

static void begin_stopping(struct supervisor *supervisor, int exit_code)
{
    if (supervisor->phase == STOPPING) {
        return;
    }
    supervisor->phase = STOPPING;
    supervisor->exit_code = exit_code;
    supervisor->kill_at_ms = system_now_ms() + STOP_TIMEOUT_MS;
    signal_all(supervisor, SIGTERM);
    signal_all(supervisor, SIGCONT);
}

static void start_node(struct supervisor *supervisor, struct supervised *node)
{
    struct refusal refusal;
    node->restart_at_ms = 0;
    if (!dev_child_start(&node->child, &refusal)) {
        (void)fprintf(stderr, "flotilla dev: %s\n", refusal.message);
        begin_stopping(supervisor, (int)refusal.exit_code);
    }
}

static void print_welcome(struct supervisor *supervisor)
{
    const struct dev_layout *layout = supervisor->layout;
    printf("A cluster of %zu %s is ready in %s\n\n", (size_t)layout->node_count,
           layout->node_count == 1 ? "node" : "nodes", layout->directory);
    printf("  %-5s %-16s %-8s %s\n", "NODE", "ENDPOINT", "PID", "LOG");
    struct buffer endpoints = {0};
    VECTOR_FOREACH (node, &supervisor->nodes) {
        const struct dev_child *child = &node->child;
        printf("  %-5s %-16s %-8d %s\n", child->name, child->client_address, child->pid,
               child->log_path);
        buffer_append_format(&endpoints, "%s%s", endpoints.size > 0 ? "," : "",
                             child->client_address);
    }
    const char *program = program_invocation_name;
    const struct dev_child *first = &supervisor->nodes.items[0].child;
    printf("\nTry, in another terminal:\n\n");
    printf("  export FLOTILLA_ENDPOINTS=%s\n", (const char *)endpoints.data);
    printf("  %s put greeting hello\n  %s get greeting\n  %s status\n", program, program, program);
    printf("  grpcurl -plaintext %s list\n", first->client_address);
    printf("  kill -9 %d    # %s comes back after %d s\n", first->pid, first->name,
           RESTART_DELAY_MS / 1000);
    printf("\nCtrl-C stops the cluster and keeps its data.\n");
    buffer_free(&endpoints);
}

static void handle_exit(struct supervisor *supervisor, struct supervised *node, int status)
{
    const char *name = node->child.name;
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
    node->child.pid = 0;
    if (code != 0) {
        (void)fprintf(stderr, "%s exited with code %d and stays down; see %s\n", name, code,
                      node->child.log_path);
        dev_child_show_log(&node->child);
        supervisor->exit_code = supervisor->exit_code != 0 ? supervisor->exit_code : code;
        if (supervisor->phase == STARTING) {
            begin_stopping(supervisor, code);
        }
    } else if (supervisor->phase != STOPPING) {
        if (WIFSIGNALED(status)) {
            printf("%s was killed by signal %d", name, WTERMSIG(status));
        } else {
            printf("%s was stopped", name);
        }
        printf("; restarting it in %d s\n", RESTART_DELAY_MS / 1000);
        node->restart_at_ms = system_now_ms() + RESTART_DELAY_MS;
    }
}

/* Returns whether any node runs or will run again. */
static bool tend_nodes(struct supervisor *supervisor)
{
    bool any_left = false;
    VECTOR_FOREACH (node, &supervisor->nodes) {
        int status = 0;
        if (node->child.pid != 0 && waitpid(node->child.pid, &status, WNOHANG) > 0) {
            handle_exit(supervisor, node, status);
        }
        if (supervisor->phase == STOPPING) {
            node->restart_at_ms = 0;
        } else if (node->restart_at_ms != 0 && system_now_ms() >= node->restart_at_ms) {
            start_node(supervisor, node);
            if (node->child.pid != 0) {
                printf("%s restarted as pid %d\n", node->child.name, node->child.pid);
            }
        }
        any_left = any_left || node->child.pid != 0 || node->restart_at_ms != 0;
    }
    return any_left;
}

static bool are_all_ready(struct supervisor *supervisor)
{
    VECTOR_FOREACH (node, &supervisor->nodes) {
        if (!dev_child_is_ready(&node->child)) {
            return false;
        }
    }
    return true;
}

static void wait_for_signal(struct supervisor *supervisor)
{
    long wait_ms = supervisor->phase == STARTING ? STARTING_POLL_MS : RUNNING_POLL_MS;
    struct timespec timeout = {.tv_nsec = wait_ms * 1000 * 1000};
    int number = sigtimedwait(&supervisor->signals, NULL, &timeout);
    if ((number == SIGINT || number == SIGTERM) && supervisor->phase != STOPPING) {
        printf("Stopping the cluster.\n");
        begin_stopping(supervisor, EXIT_CODE_CLEAN);
    }
}

int dev_supervise(const struct dev_layout *layout)
{
    struct supervisor supervisor = {.layout = layout};
    sigemptyset(&supervisor.signals);
    sigaddset(&supervisor.signals, SIGINT);
    sigaddset(&supervisor.signals, SIGTERM);
    sigaddset(&supervisor.signals, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &supervisor.signals, NULL);
    (void)signal(SIGCHLD, SIG_DFL); /* If it was ignored, no exit status would be kept. */
    (void)setvbuf(stdout, NULL, _IOLBF, 0);

    char resolved[PATH_MAX];
    const char *program = realpath("/proc/self/exe", resolved) ? resolved : "/proc/self/exe";
    struct arena arena = {0};
    for (size_t i = 0; i < layout->node_count && supervisor.phase == STARTING; i++) {
        struct supervised node = {.child = dev_child_make(layout, i, program, &arena)};
        start_node(&supervisor, &node);
        VECTOR_PUSH(&supervisor.nodes, node);
    }
    while (tend_nodes(&supervisor)) {
        if (supervisor.phase == STARTING && are_all_ready(&supervisor)) {
            supervisor.phase = RUNNING;
            print_welcome(&supervisor);
        }
        if (supervisor.phase == STOPPING && system_now_ms() >= supervisor.kill_at_ms) {
            signal_all(&supervisor, SIGKILL);
        }
        wait_for_signal(&supervisor);
    }
    VECTOR_FREE(&supervisor.nodes);
    arena_free(&arena);
    return supervisor.exit_code;
}
