/* /server MODE [SECONDS-BEFORE-LISTENING]: answers each request on port 8080, after 20 ms, with its pod's name.
   MODE is what SIGTERM does.
     exit      exits at once
     graceful  stops listening, closes idle connections, finishes the requests in flight, and exits
     ignore    nothing, as for any PID 1 without a handler
   /server pause listens on nothing, and is also the image of each pod's sandbox. */
#define _GNU_SOURCE
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_int stopping, open_connections;
static int wake[2];
static char name[64];

static void quit(int s) { _exit(0); }
static void stop(int s) { stopping = 1; close(wake[1]); }

static int readable(int fd) {
    struct pollfd p[] = {{fd, POLLIN}, {wake[0], POLLIN}};
    while (poll(p, 2, -1) < 0);
    return p[0].revents;
}

static void *serve(void *arg) {
    int fd = (long)arg;
    char b[2048];
    while (readable(fd) && read(fd, b, sizeof b) > 0) {
        usleep(20000);
        int last = stopping;
        int n = sprintf(b, "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n%s\r\n%s", strlen(name), last ? "Connection: close\r\n" : "", name);
        if (send(fd, b, n, MSG_NOSIGNAL) < 0 || last) break;
    }
    close(fd);
    open_connections--;
    return 0;
}

int main(int argc, char **argv) {
    if (pipe(wake) || gethostname(name, sizeof name)) return 1;
    if (strcmp(argv[1], "ignore")) signal(SIGTERM, strcmp(argv[1], "graceful") ? quit : stop);
    while (!strcmp(argv[1], "pause")) pause();
    sleep(argc > 2 ? atoi(argv[2]) : 0);
    struct sockaddr_in address = {AF_INET, htons(8080)};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, sizeof address) || listen(listener, 128)) return 1;
    while (readable(listener)) {
        long fd = accept(listener, 0, 0);
        pthread_t thread;
        if (fd >= 0 && ++open_connections && !pthread_create(&thread, 0, serve, (void *)fd)) pthread_detach(thread);
    }
    close(listener);
    while (open_connections) usleep(1000);
}
