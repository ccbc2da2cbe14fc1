/* Preloaded into MPICH's ranks, which otherwise spin through whole time slices when they outnumber
 * the CPUs. It gives the CPU away whenever MPICH's transport has found nothing to do. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>

unsigned ucp_worker_progress(void *worker) {
    static unsigned (*next)(void *);
    if (!next) next = dlsym(RTLD_NEXT, "ucp_worker_progress");
    unsigned events = next(worker);
    if (!events) sched_yield();
    return events;
}
