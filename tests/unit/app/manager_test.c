#include "app/manager.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#include "support/unit.h"

static sem_t is_stuck, may_go_on;

static void get_stuck(struct task *task)
{
    (void)task;
    sem_post(&is_stuck);
    semaphore_wait(&may_go_on);
}

static int listen_as_manager(void)
{
    char *directory = unit_directory();
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/notify", directory);
    free(directory);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    ck_assert_int_eq(bind(fd, (struct sockaddr *)&address, sizeof address), 0);
    setenv("NOTIFY_SOCKET", address.sun_path, true);
    setenv("WATCHDOG_USEC", "4000", true);
    unsetenv("WATCHDOG_PID");
    return fd;
}

static bool is_fed(struct watchdog *watchdog, struct loops *loops, int manager)
{
    usleep((useconds_t)watchdog_tend(watchdog, loops));
    char message[64];
    return recv(manager, message, sizeof message, 0) > 0;
}

START_TEST(the_watchdog_starves_while_one_loop_is_stuck)
{
    int manager = listen_as_manager();
    struct status status;
    struct loops *loops = loops_start(3, &status);
    struct watchdog watchdog = watchdog_open();
    sem_init(&is_stuck, 0, 0);
    sem_init(&may_go_on, 0, 0);
    struct task task = {.run = get_stuck};
    loop_post(loops_get(loops, 2), &task);
    semaphore_wait(&is_stuck);

    int meals = 0;
    for (int i = 0; i < 50; i++)
        meals += is_fed(&watchdog, loops, manager);
    ck_assert_int_eq(meals, 1); /* with which the loops were first asked */
    sem_post(&may_go_on);
    while (meals < 4)
        meals += is_fed(&watchdog, loops, manager);
    loops_free(loops);
    close(manager);
}
END_TEST

UNIT_MAIN("app/manager", the_watchdog_starves_while_one_loop_is_stuck)
