/* Protection domains and memory regions. A region's pages are moved into a file that the peer maps too, since a
 * program that polls its memory for a write makes no call in which the write could be delivered. */
#include "shm_verbs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#undef ibv_reg_mr

enum { READ_WRITE = PROT_READ | PROT_WRITE };

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
    struct domain *domain = calloc(1, sizeof *domain);
    if (!domain)
        return NULL;
    domain->verbs.context = context;
    return &domain->verbs;
}

int ibv_dealloc_pd(struct ibv_pd *domain) {
    if (((struct domain *)domain)->region)
        return EBUSY;
    free(domain);
    return 0;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *start, size_t length, uint64_t iova, unsigned access) {
    struct domain *domain = (struct domain *)pd;
    bool is_relaxed = access & IBV_ACCESS_RELAXED_ORDERING;
    if (iova != (uintptr_t)start || (is_relaxed && settings.refuses_relaxed_ordering))
        return fail(EINVAL);
    uint32_t key = fresh_number();
    struct ibv_mr *region = key ? malloc(sizeof *region) : NULL;
    if (!region)
        return NULL;
    *region = (struct ibv_mr){pd->context, pd, start, length, .lkey = key, .rkey = key};
    if (!domain->region)
        domain->region = region;
    if (start == domain->region->addr && length == domain->region->length) {
        uint32_t *known = is_relaxed ? &domain->keys.relaxed : &domain->keys.strict;
        if (!*known)
            *known = key;
        region->rkey = *known;
    }
    record("region: page offset %u, %s ordering\n", (unsigned)(iova % PAGE_BYTES), is_relaxed ? "relaxed" : "strict");
    return region;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *domain, void *start, size_t length, int access) {
    return ibv_reg_mr_iova2(domain, start, length, (uintptr_t)start, access);
}

int ibv_dereg_mr(struct ibv_mr *region) {
    struct domain *domain = (struct domain *)region->pd;
    if (domain->region == region) {
        if (domain->is_shared)
            return EBUSY;
        domain->region = NULL;
        domain->keys = (struct keys){0};
    }
    free(region);
    return 0;
}

static void *first_page(const struct shared *shared) {
    return (void *)(shared->address - shared->address % PAGE_BYTES);
}

static size_t page_bytes(const struct shared *shared) {
    return (shared->address % PAGE_BYTES + shared->length + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

static struct shared *map(int file, size_t bytes) {
    void *start = mmap(NULL, bytes, READ_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
    return start == MAP_FAILED ? NULL : start;
}

/* Makes the file of the queue pair `number`. Whatever else lies in the region's first and last pages moves with it,
 * so no other thread may be writing there. */
struct shared *share(const struct domain *domain, uint32_t number) {
    const struct ibv_mr *region = domain->region;
    struct shared header = {.address = (uintptr_t)region->addr, .length = region->length, .keys = domain->keys};
    size_t bytes = page_bytes(&header);
    int file = open(path_of("pair", number), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return NULL;
    struct shared *own = posix_fallocate(file, 0, sizeof *own + bytes) ? fail(ENOMEM) : map(file, sizeof *own + bytes);
    if (own) {
        *own = header;
        memcpy(own + 1, first_page(own), bytes);
        int flags = MAP_SHARED | MAP_FIXED | MAP_POPULATE;
        /* After a failure the program's own pages may be gone. */
        if (mmap(first_page(own), bytes, READ_WRITE, flags, file, sizeof *own) == MAP_FAILED)
            abort();
    }
    close(file);
    return own;
}

/* Gives the program private pages again, which a peer that is still sending cannot reach. */
void unshare_region(struct shared *own, uint32_t number) {
    size_t bytes = page_bytes(own);
    void *copy = mmap(NULL, bytes, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        abort();
    memcpy(copy, own + 1, bytes);
    if (mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, first_page(own)) == MAP_FAILED)
        abort();
    unlink(path_of("pair", number));
    detach(own);
}

struct shared *attach(uint32_t number) {
    int file = open(path_of("pair", number), O_RDWR | O_CLOEXEC);
    if (file < 0)
        return NULL;
    struct shared *peer = map(file, lseek(file, 0, SEEK_END));
    close(file);
    return peer;
}

void detach(struct shared *shared) {
    munmap(shared, sizeof *shared + page_bytes(shared));
}
