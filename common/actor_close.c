#include "common/actor_close.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "common/memory.h"

static void *close_and_free(void *argument)
{
    nng_socket socket = *(nng_socket *)argument;
    free(argument);
    nng_close(socket);
    return NULL;
}

void close_nng_socket(nng_socket socket)
{
    nng_socket *copy = memory_zeroed(sizeof *copy);
    struct timespec until;
    pthread_t thread;
    *copy = socket;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += 2;
    if (pthread_create(&thread, NULL, close_and_free, copy) != 0)
        close_and_free(copy);
    else if (pthread_timedjoin_np(thread, NULL, &until) != 0)
        pthread_detach(thread);
}
