/* Builds a node's command line, starts it, and looks at how it is doing. */
#include "server/dev/child.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/macros.h"

enum { PROBE_TIMEOUT_US = 200 * 1000, SHOWN_LOG_BYTES = 2 * KIB };

__attribute__((format(printf, 2, 3))) static char *format_text(struct arena *arena,
                                                               const char *format, ...)
{
    char text[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return arena_string(arena, text);
}

static char *format_address(const struct dev_layout *layout, size_t node, enum dev_port port,
                            struct arena *arena)
{
    return format_text(arena, DEV_HOST ":%u", dev_layout_get_port(layout, node, port));
}

static char *format_founders(const struct dev_layout *layout, struct arena *arena)
{
    char *founders = "";
    for (size_t node = 0; node < layout->node_count; node++) {
        founders = format_text(arena, "%s%sn%zu=%s", founders, node > 0 ? "," : "", node + 1,
                               format_address(layout, node, DEV_PORT_PEER, arena));
    }
    return founders;
}

struct dev_child dev_child_make(const struct dev_layout *layout, size_t node, const char *program,
                                struct arena *arena)
{
    char *name = format_text(arena, "n%zu", node + 1);
    char *client_address = format_address(layout, node, DEV_PORT_CLIENT, arena);
    char *arguments[] = {
        arena_string(arena, program),
        "serve",
        format_text(arena, "--name=%s", name),
        format_text(arena, "--data-dir=%s/%s", layout->directory, name),
        format_text(arena, "--secret-file=%s/secret", layout->directory),
        format_text(arena, "--listen=%s", client_address),
        format_text(arena, "--peer-listen=%s", format_address(layout, node, DEV_PORT_PEER, arena)),
        format_text(arena, "--http-listen=%s", format_address(layout, node, DEV_PORT_HTTP, arena)),
        format_text(arena, "--etcd-port-offset=%zu", node * DEV_ETCD_PORT_STEP),
        format_text(arena, "--founders=%s", format_founders(layout, arena)),
        NULL,
    };
    return (struct dev_child){
        .name = name,
        .log_path = format_text(arena, "%s/%s.log", layout->directory, name),
        .client_address = client_address,
        .http_port = dev_layout_get_port(layout, node, DEV_PORT_HTTP),
        .arguments = memcpy(arena_bytes(arena, sizeof arguments), arguments, sizeof arguments),
    };
}

static _Noreturn void become_node(const struct dev_child *child, int log_fd, pid_t parent)
{
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    /* In a group of its own, the node hears Ctrl-C only through its parent. */
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() == parent && dup2(log_fd, STDOUT_FILENO) >= 0 &&
        dup2(log_fd, STDERR_FILENO) >= 0) {
        execv(child->arguments[0], child->arguments);
        LOG_ERROR("cannot run %s: %m", child->arguments[0]);
    }
    _exit(EXIT_CODE_CONFIGURATION);
}

bool dev_child_start(struct dev_child *child, struct refusal *refusal)
{
    int log_fd = open(child->log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log_fd < 0) {
        return refuse(refusal, EXIT_CODE_STORAGE, "cannot write %s: %m", child->log_path);
    }
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0) {
        become_node(child, log_fd, parent);
    }
    if (pid < 0) {
        refuse(refusal, EXIT_CODE_TEMPORARY, "cannot start %s: %m", child->name);
    }
    close(log_fd);
    child->pid = MAX(pid, 0);
    return pid > 0;
}

bool dev_child_is_ready(const struct dev_child *child)
{
    static const char request[] = "GET /readyz HTTP/1.1\r\nHost: " DEV_HOST "\r\n\r\n";
    static const char success[] = "HTTP/1.1 200";
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return false;
    }
    struct timeval timeout = {.tv_usec = PROBE_TIMEOUT_US};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(child->http_port)};
    inet_pton(AF_INET, DEV_HOST, &address.sin_addr);

    char answer[sizeof success] = "";
    bool ready = connect(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                 send(fd, request, strlen(request), MSG_NOSIGNAL) > 0 &&
                 recv(fd, answer, strlen(success), MSG_WAITALL) > 0 && strcmp(answer, success) == 0;
    close(fd);
    return ready;
}

void dev_child_show_log(const struct dev_child *child)
{
    int fd = open(child->log_path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return;
    }
    char text[SHOWN_LOG_BYTES];
    off_t size = lseek(fd, 0, SEEK_END);
    ssize_t count = pread(fd, text, sizeof text, MAX(0, size - (off_t)sizeof text));
    close(fd);
    if (count > 1) {
        const char *break_before = memrchr(text, '\n', (size_t)count - 1);
        const char *line = break_before != NULL ? break_before + 1 : text;
        (void)fprintf(stderr, "  %.*s", (int)(text + count - line), line);
    }
}
