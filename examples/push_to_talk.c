/* Holds the button for some seconds on the daemon's microphone, and prints the reply: one line of JSON.
 *
 * usage: cc -o push_to_talk push_to_talk.c && ./push_to_talk /run/cabinsense.sock 3
 */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

static int say(int daemon, const char *line)
{
    return send(daemon, line, strlen(line), MSG_NOSIGNAL) == (ssize_t)strlen(line);
}

static int fail(const char *what)
{
    perror(what);
    return 1;
}

int main(int argc, char **argv)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (argc != 3 || strlen(argv[1]) >= sizeof address.sun_path) {
        fprintf(stderr, "usage: %s SOCKET SECONDS\n", argv[0]);
        return 2;
    }
    strcpy(address.sun_path, argv[1]);

    struct timeval patience = {.tv_sec = 2};
    int daemon = socket(AF_UNIX, SOCK_STREAM, 0);
    if (daemon < 0 || setsockopt(daemon, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0 ||
        connect(daemon, (struct sockaddr *)&address, sizeof address) < 0)
        return fail(argv[1]);

    if (!say(daemon, "{\"type\": \"window-start\", \"data\": {\"id\": \"from-c\"}}\n"))
        return fail("press");
    sleep((unsigned)atoi(argv[2]));
    if (!say(daemon, "{\"type\": \"window-stop\"}\n"))
        return fail("release");

    char *reply = NULL;
    size_t size = 0;
    FILE *replies = fdopen(daemon, "r");
    if (!replies || getline(&reply, &size, replies) < 0)
        return fail("reply");
    fputs(reply, stdout);
    free(reply);
    return fclose(replies) != 0;
}
