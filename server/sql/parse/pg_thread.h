/* libpg_query's state for one thread. */
#pragma once

/* Comes before each use of the library. The state is freed when the thread ends. */
void pg_thread_prepare(void);
