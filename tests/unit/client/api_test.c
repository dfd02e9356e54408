/* What libblobd does before, and without, a server. */
#include "blobd.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/alloc.h"
#include "support/unit.h"

static const blobd_table_ref TABLE = {.struct_size = sizeof TABLE, .name = "t"};
static const uint64_t ZERO = 0;
static uint8_t buffer[8];

static const blobd_batch GOOD_BATCH = {
    .struct_size = sizeof GOOD_BATCH,
    .table = &TABLE,
    .column = "c",
    .count = 1,
    .rows = &ZERO,
    .buffer = buffer,
    .capacity = sizeof buffer,
};

static blobd_client *client_of_nobody(void)
{
    char *directory = unit_directory();
    char *address = xasprintf("unix:%s/absent", directory);
    blobd_client *client = blobd_client_new(address, NULL);
    ck_assert_ptr_nonnull(client);
    free(address);
    free(directory);
    return client;
}

static void expect_error(const blobd_error *error, blobd_code code, const char *words)
{
    ck_assert_msg(error->code == code && strstr(error->message, words), "%s: %s",
                  blobd_code_name(error->code), error->message);
}

START_TEST(parses_addresses)
{
    static const char *const good[] = {"127.0.0.1:1", "localhost:65535", "[::1]:7461", "unix:a"};
    static const char *const bad[] = {
        "",       "localhost", ":7461", "localhost:", "localhost:0",   "localhost:65536",
        "::1:80", "[]:80",     "unix:", "[::1:7461",  "localhost:80x", "http://localhost:7461",
    };
    blobd_error error;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        blobd_client *client = blobd_client_new(good[i], &error);
        ck_assert_msg(client != NULL, "%s", good[i]);
        blobd_client_free(client);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        ck_assert_msg(blobd_client_new(bad[i], &error) == NULL, "%s", bad[i]);
        expect_error(&error, BLOBD_INVALID_ARGUMENT, "bad address");
    }
    char *long_path = xasprintf("unix:/%0107d", 0);
    ck_assert_ptr_null(blobd_client_new(long_path, &error));
    expect_error(&error, BLOBD_INVALID_ARGUMENT, "1 to 107 bytes");
    free(long_path);
}
END_TEST

START_TEST(refuses_a_malformed_batch)
{
    static const char *const causes[] = {
        "struct_size",     "no column", "no rows",          "both offsets and lengths",
        "one destination", "is NULL",   "unknown selector",
    };
    blobd_batch batches[COUNT_OF(causes)];
    for (size_t i = 0; i < COUNT_OF(batches); i++)
        batches[i] = GOOD_BATCH;
    batches[0].struct_size = 0;
    batches[1].column = NULL;
    batches[2].rows = NULL;
    batches[3].offsets = &ZERO;
    batches[4].buffer = NULL;
    batches[5].table = NULL;
    batches[6].selector = (blobd_selector)3;

    blobd_client *client = client_of_nobody();
    blobd_error error;
    for (size_t i = 0; i < COUNT_OF(batches); i++) {
        ck_assert_ptr_null(blobd_read_start(client, &batches[i], &error));
        expect_error(&error, BLOBD_INVALID_ARGUMENT, causes[i]);
    }
    ck_assert_ptr_null(blobd_read_start_sizes(client, &GOOD_BATCH, &error));
    expect_error(&error, BLOBD_INVALID_ARGUMENT, "no destination");
    blobd_client_free(client);
}
END_TEST

START_TEST(takes_a_newer_struct_only_if_it_asks_for_nothing_new)
{
    struct {
        blobd_batch batch;
        uint64_t added_later;
    } newer = {GOOD_BATCH, 0};
    newer.batch.struct_size = sizeof newer;
    blobd_client *client = client_of_nobody();
    blobd_error error;
    blobd_read *read = blobd_read_start(client, &newer.batch, &error);
    ck_assert_ptr_nonnull(read);
    blobd_read_free(read);

    newer.added_later = 1;
    ck_assert_ptr_null(blobd_read_start(client, &newer.batch, &error));
    expect_error(&error, BLOBD_UNIMPLEMENTED, "does not have");
    blobd_client_free(client);
}
END_TEST

static bool at_once(void *context)
{
    (void)context;
    return true;
}

START_TEST(retries_end_by_their_own_time_a_timeout_or_an_interrupt)
{
    blobd_client *client = client_of_nobody();
    blobd_error error;
    ck_assert(!blobd_client_connect(client, &error));
    expect_error(&error, BLOBD_UNAVAILABLE, "No such file");

    blobd_client_set_retry_time(client, 30);
    ck_assert_ptr_null(blobd_get_status(client, &error));
    expect_error(&error, BLOBD_UNAVAILABLE, "cannot connect to unix:");

    blobd_client_set_retry_time(client, UINT64_MAX);
    blobd_client_set_timeout(client, 30);
    ck_assert_ptr_null(blobd_list_tables(client, NULL, &error));
    expect_error(&error, BLOBD_DEADLINE_EXCEEDED, "while retrying: cannot connect");

    blobd_client_set_timeout(client, 0);
    blobd_client_set_interrupt(client, at_once, NULL);
    ck_assert_ptr_null(blobd_describe_table(client, &TABLE, &error));
    expect_error(&error, BLOBD_CANCELLED, "cancelled");
    blobd_client_free(client);
}
END_TEST

START_TEST(a_read_outlives_its_client)
{
    blobd_client *client = client_of_nobody();
    blobd_read *read = blobd_read_start(client, &GOOD_BATCH, NULL);
    ck_assert(!blobd_read_is_done(read));
    blobd_client_free(client);
    ck_assert(blobd_read_is_done(read));
    blobd_error error;
    ck_assert_ptr_null(blobd_read_wait(read, &error));
    expect_error(&error, BLOBD_CANCELLED, "client was freed");
    blobd_read_free(read);
}
END_TEST

START_TEST(sending_to_a_closed_socket_raises_no_signal)
{
    signal(SIGPIPE, SIG_DFL);
    char *directory = unit_directory();
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path, sizeof name.sun_path, "%s/socket", directory);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    ck_assert(bind(listener, (struct sockaddr *)&name, sizeof name) == 0 && !listen(listener, 1));

    char *address = xasprintf("unix:%s", name.sun_path);
    blobd_client *client = blobd_client_new(address, NULL);
    blobd_client_set_retry_time(client, 0);
    blobd_read *first = blobd_read_start(client, &GOOD_BATCH, NULL);
    close(accept(listener, NULL, NULL));
    blobd_error error;
    ck_assert_ptr_null(blobd_get_status(client, &error));
    expect_error(&error, BLOBD_UNAVAILABLE, "Broken pipe");
    blobd_read_free(first);
    blobd_client_free(client);
    close(listener);
    free(address);
    free(directory);
}
END_TEST

UNIT_MAIN("client/api", sending_to_a_closed_socket_raises_no_signal, parses_addresses,
          refuses_a_malformed_batch, takes_a_newer_struct_only_if_it_asks_for_nothing_new,
          retries_end_by_their_own_time_a_timeout_or_an_interrupt, a_read_outlives_its_client)
