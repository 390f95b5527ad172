// Whether a server runs on this machine, and which process it is.
#include <netdb.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "harness/engines/server.h"

// Only an address of this machine can be bound to.
static bool is_own_address(const char *host) {
    struct addrinfo *found = NULL;
    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0) return false;
    bool is_own = false;
    for (const struct addrinfo *address = found; address && !is_own; address = address->ai_next) {
        int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (descriptor < 0) continue;
        is_own = bind(descriptor, address->ai_addr, address->ai_addrlen) == 0;
        close(descriptor);
    }
    freeaddrinfo(found);
    return is_own;
}

// As a link in /proc/PID/fd names it; NULL where nothing listens on the port.
static const char *listening_socket(const char *table, int port) {
    FILE *file = fopen(table, "re");
    const char *name = NULL, *wanted = kept_text("%04X", port);
    char line[256], local_port[8], state[8], inode[24];
    while (file && !name && fgets(line, sizeof line, file))
        if (sscanf(line, "%*s %*[^:]:%7s %*s %7s %*s %*s %*s %*s %*s %23s", local_port, state, inode) == 3 &&
            text_equals(local_port, wanted) && text_equals(state, "0A"))
            name = kept_text("socket:[%s]", inode);
    if (file) fclose(file);
    return name;
}

static pid_t listener_on(int port) {
    const char *wanted = listening_socket("/proc/net/tcp", port);
    if (!wanted) wanted = listening_socket("/proc/net/tcp6", port);
    if (!wanted) return 0;
    glob_t links = system_glob("/proc/[0-9]*/fd/*");
    pid_t pid = 0;
    for (size_t index = 0; !pid && index < links.gl_pathc; index++) {
        char target[64] = "";
        if (readlink(links.gl_pathv[index], target, sizeof target - 1) > 0 && text_equals(target, wanted))
            pid = (pid_t)strtol(links.gl_pathv[index] + strlen("/proc/"), NULL, 10);
    }
    globfree(&links);
    return pid;
}

struct server_process server_find(const char *host, int port) {
    if (!is_own_address(host)) return (struct server_process){.place = SERVER_REMOTE};
    pid_t pid = listener_on(port);
    struct system_text name = system_read("/proc/%d/comm", pid);
    if (text_match(name.text, "^(ssh|sshd.*|kubectl|socat|cloudflared)$"))
        return (struct server_process){.place = SERVER_REMOTE};
    bool is_relay = text_match(
        name.text, "^(docker-proxy|rootless.*|slirp4netns|pasta.*|conmon|nginx|caddy|haproxy|systemd)$");
    return (struct server_process){SERVER_LOCAL, is_relay ? 0 : pid};
}
