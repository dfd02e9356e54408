/* The hard bound on payload memory, and each client's share of it. Plain logic: no I/O, no locks.
 *
 * A grant counts twice. In `used` it stays for as long as the memory does, once however many
 * clients share it. In the account's `held` it stays until the bytes are delivered or given back.
 *
 *  1. used <= limit, always.
 *  2. No grant takes an account past its share: limit / (active accounts + 1), so that room is left
 *     for a newcomer, but never less than `min_grant`.
 *  3. Accounts that wait are served in turn, and nobody overtakes them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/list.h"

struct budget {
    uint64_t limit;
    uint64_t min_grant;
    uint64_t used;
    uint64_t peak;
    size_t active_accounts;
    struct list starved; /* accounts with a claim that only the limit holds back */
};

struct account {
    uint64_t held;
    struct list claims;
    struct list starved_link;
    bool active; /* it holds or claims something */
};

/* A place in the queue. */
struct claim {
    struct list link;
    uint64_t wanted;
    bool is_urgent;   /* goes before the account's other claims, but not before other accounts */
    uint64_t granted; /* set before on_granted; the claimant's to spend or release */
    /* Runs inside whichever budget call made room, and must not call the budget. */
    void (*on_granted)(struct claim *claim);
};

void budget_init(struct budget *budget, uint64_t limit, uint64_t min_grant);
void account_init(struct account *account);
/* True while an urgent claim waits. */
bool account_is_urgent(const struct account *account);

uint64_t budget_share(const struct budget *budget, const struct account *account);

/* Grants up to `wanted` bytes now, or returns 0 rather than a crumb: a grant is all that was
 * wanted, or at least `min_grant` and a quarter of the share. */
uint64_t budget_take(struct budget *budget, struct account *account, uint64_t wanted);
/* Queues for such a grant. */
void budget_claim(struct budget *budget, struct account *account, struct claim *claim);
/* Leaves the queue, and releases a grant that was not spent. */
void budget_withdraw(struct budget *budget, struct account *account, struct claim *claim);

/* Lowers the account's `held` and the budget's `used`. `account` may be NULL if `held` is 0. */
void budget_release(struct budget *budget, struct account *account, uint64_t held, uint64_t used);

/* Counts memory that exists already, if there is room for it. */
bool budget_adopt(struct budget *budget, uint64_t bytes);

static inline bool budget_is_short(const struct budget *budget)
{
    return !list_is_empty(&budget->starved);
}
