/* The bare transport: batches of random ranges between two processes over loopback TCP, in HTTP/2's
 * frames, with no library, lookup, check or schedule. Prints ranges a second.
 *
 *     bare pread|mmap|sendfile RANGE_SIZE SECONDS FILE... */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/util.h"

enum { BATCH = 64, MAX_FILES = 64 };
enum { DATA = 0, HEADERS = 1, END_STREAM = 1, END_HEADERS = 4 };

struct frame_head {
    uint8_t bytes[9];
};

/* A HEADERS frame of one entry of HPACK's static table, and the head of a DATA frame. */
struct opening {
    struct frame_head headers;
    uint8_t field;
    struct frame_head data;
};

struct request {
    struct opening opening;
    struct {
        uint64_t file, offset;
    } __attribute__((packed)) ranges[BATCH];
};

static struct file {
    int fd;
    size_t size;
    uint8_t *mapping;
} files[MAX_FILES];
static size_t file_count;
static size_t range_size;
/* As many ranges as a frame can hold, by halves. */
static size_t ranges_per_frame = BATCH;

static struct frame_head head_of(size_t size, uint8_t type, uint8_t flags, uint32_t stream)
{
    struct frame_head head = {
        {(uint8_t)(size >> 16), (uint8_t)(size >> 8), (uint8_t)size, type, flags}};
    stream = htonl(stream);
    memcpy(head.bytes + 5, &stream, sizeof stream);
    return head;
}

/* A blocking socket takes or gives everything. False at the end of the input. */
static bool transfer(int socket, struct iovec *parts, size_t count, bool is_sending)
{
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    ssize_t done =
        is_sending ? sendmsg(socket, &message, 0) : recvmsg(socket, &message, MSG_WAITALL);
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += parts[i].iov_len;
    if (done != 0 && done != (ssize_t)size)
        err(1, "transfer");
    return done > 0;
}

static void send_frame(int socket, const char *method, struct iovec head,
                       const struct request *request, size_t first, uint8_t *buffer)
{
    struct iovec parts[1 + BATCH] = {head};
    bool is_sendfile = strcmp(method, "sendfile") == 0, is_mmap = strcmp(method, "mmap") == 0;
    if (is_sendfile && send(socket, head.iov_base, head.iov_len, MSG_MORE) < 0)
        err(1, "send");
    for (size_t i = 0; i < ranges_per_frame; i++) {
        const struct file *file = &files[request->ranges[first + i].file];
        off_t offset = (off_t)request->ranges[first + i].offset;
        uint8_t *bytes = is_mmap ? file->mapping + offset : buffer + i * range_size;
        parts[1 + i] = (struct iovec){bytes, range_size};
        if (!is_mmap &&
            (is_sendfile ? sendfile(socket, file->fd, &offset, range_size)
                         : pread(file->fd, bytes, range_size, offset)) != (ssize_t)range_size)
            err(1, "%s", method);
    }
    if (!is_sendfile)
        transfer(socket, parts, 1 + ranges_per_frame, true);
}

static void serve(int socket, const char *method)
{
    for (size_t i = 0; i < file_count && strcmp(method, "mmap") == 0; i++) {
        files[i].mapping =
            mmap(NULL, files[i].size, PROT_READ, MAP_SHARED | MAP_POPULATE, files[i].fd, 0);
        if (files[i].mapping == MAP_FAILED)
            err(1, "mmap");
    }
    uint8_t *buffer = xmalloc(ranges_per_frame * range_size);
    struct request request;
    for (uint32_t stream = 1; transfer(socket, &(struct iovec){&request, sizeof request}, 1, false);
         stream += 2) {
        for (size_t first = 0; first < BATCH; first += ranges_per_frame) {
            uint8_t flags = first + ranges_per_frame == BATCH ? END_STREAM : 0;
            struct opening reply = {head_of(1, HEADERS, END_HEADERS, stream), 0x88 /* 200 */,
                                    head_of(ranges_per_frame * range_size, DATA, flags, stream)};
            struct iovec head = first == 0 ? (struct iovec){&reply, sizeof reply}
                                           : (struct iovec){&reply.data, sizeof reply.data};
            send_frame(socket, method, head, &request, first, buffer);
        }
    }
    free(buffer);
}

static void fetch(int socket, uint32_t stream, struct request *request, uint8_t *into)
{
    request->opening = (struct opening){head_of(1, HEADERS, END_HEADERS, stream), 0x83 /* POST */,
                                        head_of(sizeof request->ranges, DATA, END_STREAM, stream)};
    for (size_t i = 0; i < BATCH; i++) {
        size_t file = (size_t)random() % file_count;
        request->ranges[i].file = file;
        request->ranges[i].offset = (size_t)random() % (files[file].size - range_size + 1);
    }
    transfer(socket, &(struct iovec){request, sizeof *request}, 1, true);
    for (size_t first = 0; first < BATCH; first += ranges_per_frame) {
        struct opening reply;
        struct iovec parts[] = {{&reply, first == 0 ? sizeof reply : sizeof reply.data},
                                {into + first * range_size, ranges_per_frame * range_size}};
        if (!transfer(socket, parts, COUNT_OF(parts), false))
            errx(1, "the server has gone");
    }
}

static void check(const struct request *request, const uint8_t *received)
{
    uint8_t *expected = xmalloc(range_size);
    for (size_t i = 0; i < BATCH; i++) {
        ssize_t size = pread(files[request->ranges[i].file].fd, expected, range_size,
                             (off_t)request->ranges[i].offset);
        if (size != (ssize_t)range_size ||
            memcmp(expected, received + i * range_size, range_size) != 0)
            errx(1, "range %zu is wrong", i);
    }
    free(expected);
}

static void measure(int socket, double seconds)
{
    uint8_t *buffer = xmalloc(BATCH * range_size);
    struct request request;
    fetch(socket, 1, &request, buffer);
    check(&request, buffer);
    uint64_t start = clock_now();
    uint32_t batches = 0;
    double elapsed;
    do {
        fetch(socket, 3 + 2 * batches++, &request, buffer);
        elapsed = (double)(clock_now() - start) / SECOND;
    } while (elapsed < seconds);
    printf("%.0f\n", batches * BATCH / elapsed);
    free(buffer);
}

static int tuned_socket(void)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* BBR paces, which halves the speed of loopback. */
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "cubic", sizeof "cubic" - 1);
    return fd;
}

int main(int argc, char **argv)
{
    if (argc < 5 || argc > 4 + MAX_FILES)
        errx(2, "usage: bare pread|mmap|sendfile RANGE_SIZE SECONDS FILE...");
    range_size = strtoul(argv[2], NULL, 10);
    while (ranges_per_frame > 1 && ranges_per_frame * range_size > 4 * MIB)
        ranges_per_frame /= 2;
    for (int i = 4; i < argc; i++) {
        struct stat info;
        int fd = open(argv[i], O_RDONLY);
        if (fd < 0 || fstat(fd, &info) != 0)
            err(1, "%s", argv[i]);
        files[file_count++] = (struct file){fd, (size_t)info.st_size, NULL};
    }

    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = tuned_socket();
    if (bind(listener, (struct sockaddr *)&address, size) != 0 || listen(listener, 1) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &size) != 0)
        err(1, "listen");
    if (fork() == 0) {
        serve(accept(listener, NULL, NULL), argv[1]);
        return 0;
    }
    int client = tuned_socket();
    if (connect(client, (struct sockaddr *)&address, size) != 0)
        err(1, "connect");
    measure(client, strtod(argv[3], NULL));
    close(client);
    wait(NULL);
    return 0;
}
