/* service [fork]: a daemon that reads the file "data", and the file "late" when it is told to stop.
 * It does what systemd's variables ask of it, and says what happens to it. */
#include "common.h"

#include <sys/socket.h>
#include <sys/un.h>

static void read_file(const char *name) {
    struct mapping map = map_random(name);
    touch(map.start, 0, map.pages);
}

static void notify(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path, path, sizeof address.sun_path - 1);
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    if (*path == '@') address.sun_path[0] = 0;
    char text[64];
    int length = snprintf(text, sizeof text, "READY=1\nMAINPID=%d", getpid());
    socklen_t size = sizeof address.sun_family + strlen(path);
    CHECK(sendto(fd, text, length, 0, (struct sockaddr *)&address, size) == length);
}

int main(int argc, char **argv) {
    sigset_t signals;
    int number;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGTERM);
    CHECK(sigprocmask(SIG_BLOCK, &signals, NULL) == 0);
    if (argc > 1 && !strcmp(argv[1], "fork")) CHECK(daemon(1, 1) == 0);

    read_file("data");
    const char *listener = getenv("LISTEN_PID"), *watched = getenv("WATCHDOG_PID");
    const char *manager = getenv("NOTIFY_SOCKET");
    if (listener) say("listener", atoi(listener));
    if (watched) say("watched", atoi(watched));
    if (manager) notify(manager);
    say("ready", getpid());
    while (sigwait(&signals, &number) == 0 && number == SIGHUP) say("reloaded", getpid());
    /* A recorder that stops on the same signal has done so by then. */
    usleep(500000);
    read_file("late");
    say("stopped", getpid());
    return 0;
}
