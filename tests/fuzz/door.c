#include "door.h"

#include <openssl/crypto.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "app/daemon.h"
#include "app/settings.h"
#include "net/address.h"

static struct config config;
static struct daemon *running;

static void stop(void)
{
    if (running == NULL)
        return;
    daemon_stop(running);
    running = NULL;
    config_clear(&config);
}

/* Uploads are bounded by their input, so HTTP gets a database to write to. A job is not. */
static void start(enum door door)
{
    char *samples = realpath("tests/data", NULL);
    char *uploads = xasprintf("%s/uploads", scratch_directory());
    REQUIRE(samples != NULL && mkdir(uploads, 0700) == 0);
    char *text = xasprintf(
        "{\"root\": \"%s\", \"root_read_only\": true, \"read_only\": %s, \"state_dir\": \"state\","
        " \"databases\": {\"uploads\": {\"root\": \"uploads\"}}, \"loops\": 1,"
        " \"rpc_listen\": \"unix:grpc\", \"http_listen\": \"unix:http\","
        " \"s3\": {\"endpoint\": \"http://127.0.0.1:9\", \"region\": \"none\","
        "          \"access_key_id\": \"none\", \"secret_access_key\": \"none\"},"
        " \"limits\": {\"query_time_ms\": 200, \"query_memory\": \"16MiB\","
        "              \"query_spill\": \"16MiB\", \"upload_spill\": \"16MiB\","
        "              \"upload_row_size\": \"1MiB\", \"upload_stall_ms\": 1000}}",
        samples, door == DOOR_GRPC ? "true" : "false");
    char *path = scratch_file("blobd.json", text_slice(text));
    struct status status;
    signal(SIGPIPE, SIG_IGN);
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL); /* it would come before stop() */
    setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
    config_init(&config);
    if (!config_load(&config, path, &status) || !config_finish(&config, &status) ||
        (running = daemon_start(&config, &(struct passed_sockets){0}, &status)) == NULL)
        ck_abort_msg("%s", status.message);
    atexit(stop);
    fuzz_end_threads = stop;
    free(path);
    free(text);
    free(uploads);
    free(samples);
}

static int connect_to(enum door door)
{
    const struct text_list *list = door == DOOR_GRPC ? &config.rpc_listen : &config.http_listen;
    struct address address;
    struct status status;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    REQUIRE(fd >= 0 && address_parse(list->items[0], &address, &status));
    REQUIRE(connect(fd, (const struct sockaddr *)&address.storage, address.length) == 0);
    return fd;
}

struct buffer door_exchange(enum door door, struct slice request,
                            bool (*is_whole)(struct slice reply))
{
    if (running == NULL)
        start(door);
    daemon_tick(running);
    int fd = connect_to(door);
    /* It fits in the socket's buffer, and the daemon is free to close before it has all. */
    send(fd, request.data, request.size, MSG_NOSIGNAL);
    if (is_whole == NULL)
        shutdown(fd, SHUT_WR);

    struct buffer reply = {0};
    uint8_t piece[16384];
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(fd, piece, sizeof piece))) > 0;) {
        buffer_append(&reply, piece, (size_t)size);
        if (reply.size > DOOR_MOST_REPLY || (is_whole != NULL && is_whole(buffer_slice(&reply))))
            break;
    }
    close(fd);
    return reply;
}
