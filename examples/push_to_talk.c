/* A whole client in C. It prints the daemon's reply, one line of JSON, and on stderr the causes in it.
 *
 *   cc -o push_to_talk push_to_talk.c
 *   ./push_to_talk /run/cabinsense.sock 3        holds the button for 3 s, on the daemon's microphone
 *   ./push_to_talk /run/cabinsense.sock 3 0.8    the same after a wake word: the window began 0.8 s ago
 *   ./push_to_talk /run/cabinsense.sock - 48000  streams its own audio from stdin: raw 16-bit mono at that rate
 */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

static void fail(const char *what)
{
    perror(what);
    exit(1);
}

static double number(const char *text)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= 0 && value < 1e6)) {
        fprintf(stderr, "\"%s\" is not a number of seconds or a rate\n", text);
        exit(2);
    }
    return value;
}

static int connect_to(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct timeval timeout = {.tv_sec = 2}; /* so that a stuck daemon cannot hold up the dialog */
    if (strlen(path) >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        fail(path);
    }
    strcpy(address.sun_path, path);
    int daemon = socket(AF_UNIX, SOCK_STREAM, 0);
    if (daemon < 0 || setsockopt(daemon, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) < 0 ||
        setsockopt(daemon, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0 ||
        connect(daemon, (struct sockaddr *)&address, sizeof address) < 0)
        fail(path);
    return daemon;
}

static void use_microphone(FILE *requests, double seconds, const char *age)
{
    if (age)
        fprintf(requests, "{\"type\": \"window-start\", \"data\": {\"age\": %.3f, \"pre_roll\": 0}}\n", number(age));
    else
        fputs("{\"type\": \"window-start\", \"data\": {\"id\": \"from-c\"}}\n", requests);
    fflush(requests);
    struct timespec held = {.tv_sec = (time_t)seconds, .tv_nsec = (long)((seconds - (time_t)seconds) * 1e9)};
    nanosleep(&held, NULL);
    fputs("{\"type\": \"window-stop\"}\n", requests);
}

static void stream_audio(FILE *requests, double rate)
{
    fprintf(requests, "{\"type\": \"audio-start\", \"data\": {\"rate\": %g, \"width\": 2, \"channels\": 1}}\n", rate);
    char pcm[4096];
    ssize_t size = 0;
    while (fflush(requests) == 0 && (size = read(STDIN_FILENO, pcm, sizeof pcm)) > 0) {
        fprintf(requests, "{\"type\": \"audio-chunk\", \"payload_length\": %zd}\n", size);
        fwrite(pcm, 1, (size_t)size, requests);
    }
    if (size < 0)
        fail("stdin");
    fputs("{\"type\": \"audio-stop\"}\n", requests);
}

/* A search keeps this example free of libraries. In a product, use your JSON parser. */
static int print_causes(char *reply)
{
    const char *key = "\"causes\":[";
    char *list = strstr(reply, key);
    if (!list || !strstr(reply, "\"status\":\"ok\"")) {
        fputs("no answer; the reply says why\n", stderr);
        return 1;
    }
    list += strlen(key);
    list[strcspn(list, "]")] = '\0';
    fputs(*list ? "causes:" : "causes: none", stderr);
    for (char *cause = strtok(list, "\","); cause; cause = strtok(NULL, "\","))
        fprintf(stderr, " %s", cause);
    fputs("\n", stderr);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 4) {
        fprintf(stderr, "usage: %s SOCKET SECONDS [AGE]\n       %s SOCKET - [RATE] < PCM\n", argv[0], argv[0]);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN); /* if the daemon hangs up, its last reply says why */
    int daemon = connect_to(argv[1]);
    FILE *requests = fdopen(dup(daemon), "w"), *replies = fdopen(daemon, "r");
    if (!requests || !replies)
        fail("fdopen");

    if (strcmp(argv[2], "-") == 0)
        stream_audio(requests, argv[3] ? number(argv[3]) : 16000);
    else
        use_microphone(requests, number(argv[2]), argv[3]);
    fclose(requests);

    char *reply = NULL;
    size_t size = 0;
    errno = ECONNRESET; /* getline sets none at the end of the stream */
    if (getline(&reply, &size, replies) < 0)
        fail("reply");
    fputs(reply, stdout);
    int status = print_causes(reply);
    free(reply);
    fclose(replies);
    return status;
}
