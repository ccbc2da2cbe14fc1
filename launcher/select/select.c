/* Chooses among oxmpi's C libraries, for a process whose binary interface was not known when it started.
 *
 * All of them are loaded then, and they have many names in common. This library has those names first, each as
 * a jump through a slot that the first call fills. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

/* In the order of preference. */
enum { MPICH, STANDARD, OPEN_MPI, INTERFACES };

static const char *const LIBRARIES[INTERFACES] = {
    "$ORIGIN/../libmpi.so.12", "$ORIGIN/../libmpi_abi.so.1", "$ORIGIN/libmpi.so.40"};

struct slot {
    void *target;
    char name[];
};

static int interface_of(const char *needed) {
    const char *version = strstr(needed, ".so.");
    if (strncmp(needed, "libmpi", 6) || !version) return INTERFACES;
    if (!strcmp(needed, "libmpi_abi.so.1")) return STANDARD;
    return !strcmp(version, ".so.12") ? MPICH : !strcmp(version, ".so.40") ? OPEN_MPI : INTERFACES;
}

static int note_needs(struct dl_phdr_info *object, size_t size, void *chosen) {
    const ElfW(Dyn) *entries = NULL;
    ElfW(Addr) strings = 0;
    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
            entries = (const ElfW(Dyn) *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
    for (const ElfW(Dyn) *entry = entries; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_STRTAB) strings = entry->d_un.d_ptr;
    /* The loader relocates this address only where the section is writable. */
    if (strings < object->dlpi_addr) strings += object->dlpi_addr;
    for (const ElfW(Dyn) *entry = entries; entry && entry->d_tag != DT_NULL; entry++) {
        int wanted = entry->d_tag == DT_NEEDED ? interface_of((const char *)(strings + entry->d_un.d_val)) : INTERFACES;
        if (wanted < *(int *)chosen) *(int *)chosen = wanted;
    }
    return 0;
}

__attribute__((visibility("hidden"))) void *fill(struct slot *slot) {
    int chosen = INTERFACES;
    dl_iterate_phdr(note_needs, &chosen);
    for (int i = 0; i < INTERFACES; i++) {
        void *library = dlopen(LIBRARIES[(chosen + i) % INTERFACES], RTLD_LAZY);
        void *target = library ? dlsym(library, slot->name) : NULL;
        if (!target) continue;
        /* Programs ask a library for its version before they load their module for it. */
        if (chosen != INTERFACES || !strstr(slot->name, "version"))
            __atomic_store_n(&slot->target, target, __ATOMIC_RELAXED);
        return target;
    }
    abort();
}
