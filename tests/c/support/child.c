#include "support/child.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/harness.h"

typedef struct {
    bool (*holds)(void *);
    void *argument;
    int status;
} child_check;

static void *fork_and_wait(void *context)
{
    child_check *check = context;
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(!check->holds(check->argument));
    }
    if (child > 0)
        waitpid(child, &check->status, 0);
    return NULL;
}

void assert_in_child(bool (*holds)(void *), void *argument)
{
    child_check check = {holds, argument, -1};
#ifdef TL_EMULATED
    /* QEMU 7.2 aborts when a child starts a thread, unless the parent's newest thread forked. */
    pthread_t newest;
    assert_int_equal(pthread_create(&newest, NULL, fork_and_wait, &check), 0);
    pthread_join(newest, NULL);
#else
    fork_and_wait(&check);
#endif
    assert_int_equal(check.status, 0);
}
