#include "sched/budget.h"

#include "support/unit.h"

enum { LIMIT = 1200, MIN_GRANT = 10, CLIENTS = 200 };

struct client {
    struct account account;
    struct claim claim;
    bool claiming;
    uint64_t holding;
};

static void on_granted(struct claim *claim)
{
    struct client *client = CONTAINER_OF(claim, struct client, claim);
    client->holding += claim->granted;
    client->claiming = false;
}

static void init(struct budget *budget, struct client *clients, size_t count)
{
    budget_init(budget, LIMIT, MIN_GRANT);
    for (size_t i = 0; i < count; i++) {
        clients[i] = (struct client){.claim.on_granted = on_granted};
        account_init(&clients[i].account);
    }
}

static void ask(struct budget *budget, struct client *client, uint64_t wanted)
{
    uint64_t share = budget_share(budget, &client->account);
    uint64_t granted = budget_take(budget, &client->account, wanted);
    client->holding += granted;
    REQUIRE(granted <= wanted && (granted == 0 || client->holding <= share));
    if (granted == 0) {
        client->claiming = true;
        client->claim.wanted = wanted;
        client->claim.granted = 0;
        budget_claim(budget, &client->account, &client->claim);
    }
}

static void release(struct budget *budget, struct client *client, uint64_t bytes)
{
    client->holding -= bytes;
    budget_release(budget, &client->account, bytes, bytes);
}

START_TEST(shares_leave_room_and_waiters_are_served_in_turn)
{
    struct budget budget;
    struct client clients[5];
    init(&budget, clients, 5);
    for (size_t i = 0; i < 4; i++)
        ask(&budget, &clients[i], LIMIT);
    ck_assert_uint_eq(clients[0].holding, LIMIT / 2);
    ck_assert_uint_eq(clients[1].holding, LIMIT / 3);
    ck_assert_uint_eq(clients[2].holding, LIMIT / 6);
    ck_assert(clients[3].claiming && budget_is_short(&budget));

    ask(&budget, &clients[4], 1);
    release(&budget, &clients[0], 5); /* enough for the small one, but it is not its turn */
    ck_assert(clients[3].claiming && clients[4].claiming);
    release(&budget, &clients[0], 300);
    ck_assert_uint_eq(clients[3].holding, LIMIT / 6);
    ck_assert_uint_eq(clients[4].holding, 1);
}
END_TEST

START_TEST(a_client_at_its_share_holds_up_nobody_else)
{
    struct budget budget;
    struct client clients[2];
    init(&budget, clients, 2);
    ask(&budget, &clients[0], LIMIT);
    ask(&budget, &clients[0], LIMIT);
    ck_assert(clients[0].claiming && !budget_is_short(&budget));
    ask(&budget, &clients[1], 50);
    ck_assert_uint_eq(clients[1].holding, 50);
}
END_TEST

START_TEST(the_books_balance_and_everyone_is_served_in_the_end)
{
    static struct client clients[CLIENTS];
    struct budget budget;
    uint64_t seed = 3;
    for (size_t count = 1; count <= CLIENTS; count += 13) {
        init(&budget, clients, count);
        for (int step = 0; step < 5000; step++) {
            struct client *client = &clients[random_below(&seed, count)];
            uint64_t choice = random_below(&seed, 10);
            if (choice == 0 && client->claiming) {
                client->claiming = false;
                budget_withdraw(&budget, &client->account, &client->claim);
            } else if (choice < 6 && !client->claiming) {
                ask(&budget, client, 1 + random_below(&seed, LIMIT));
            } else {
                release(&budget, client, random_below(&seed, client->holding + 1));
            }
            uint64_t total = 0;
            for (size_t i = 0; i < count; i++) {
                REQUIRE(clients[i].account.held == clients[i].holding);
                total += clients[i].holding;
            }
            REQUIRE(total == budget.used && budget.peak <= LIMIT);
        }
        while (budget.used > 0) {
            struct client *client = &clients[random_below(&seed, count)];
            release(&budget, client, client->holding);
        }
        ck_assert_uint_eq(budget.active_accounts, 0);
    }
}
END_TEST

UNIT_MAIN("sched/budget", shares_leave_room_and_waiters_are_served_in_turn,
          a_client_at_its_share_holds_up_nobody_else,
          the_books_balance_and_everyone_is_served_in_the_end)
