#include "app/manager.h"

#include <inttypes.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

#include "app/exposure.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "net/socket.h"

/* For what follows the drain: jobs settle, and the disk cache catches up. */
#define CLOSING_TIME (60 * SECOND)
enum { FEEDS_PER_TIMEOUT = 4 };

static bool take_socket(const struct config *config, int fd, const char *name,
                        struct passed_socket *socket, struct status *status)
{
    socket->fd = fd;
    socket->is_http = strcmp(name, "http") == 0;
    if (!socket->is_http && strcmp(name, "rpc") != 0)
        return FAIL(status, STATUS_INVALID_ARGUMENT,
                    "a socket named '%s' was passed; set FileDescriptorName= to rpc or http", name);
    return socket_adopt(fd, &socket->address, status) &&
           exposure_check_address(config, "a passed socket", &socket->address, status);
}

bool manager_take_sockets(const struct config *config, struct passed_sockets *sockets,
                          struct status *status)
{
    char **names = NULL;
    int count = sd_listen_fds_with_names(true, &names);
    *sockets = (struct passed_sockets){0};
    if (count < 0)
        status_set_errno(status, -count, "cannot take the passed sockets");
    if (count <= 0)
        return count == 0;
    *sockets =
        (struct passed_sockets){xcalloc((size_t)count, sizeof *sockets->items), (size_t)count};
    bool ok = true;
    for (int i = 0; i < count; i++) {
        ok = ok &&
             take_socket(config, SD_LISTEN_FDS_START + i, names[i], &sockets->items[i], status);
        free(names[i]);
    }
    free(names);
    return ok;
}

void manager_tell_ready(void)
{
    sd_notify(false, "READY=1\nSTATUS=Serving");
}

void manager_tell_reloading(void)
{
    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_now());
}

void manager_tell_stopping(uint64_t drain_time)
{
    sd_notifyf(false, "STOPPING=1\nSTATUS=Draining\nEXTEND_TIMEOUT_USEC=%" PRIu64,
               drain_time + CLOSING_TIME);
}

struct watchdog watchdog_open(void)
{
    uint64_t timeout;
    if (sd_watchdog_enabled(false, &timeout) <= 0)
        return (struct watchdog){0};
    return (struct watchdog){.interval = max_u64(timeout / FEEDS_PER_TIMEOUT, MILLISECOND)};
}

uint64_t watchdog_tend(struct watchdog *watchdog, struct loops *loops)
{
    if (watchdog->interval == 0)
        return UINT64_MAX;
    uint64_t now = clock_now();
    if (now - watchdog->fed_at >= watchdog->interval && loops_have_turned(loops)) {
        sd_notify(false, "WATCHDOG=1");
        watchdog->fed_at = now;
    }
    return watchdog->interval / 2;
}
