/* Posting work. The caller's own thread does what the two cards would, before the call returns. */
#include "shm_verbs.h"

#include <sched.h>
#include <string.h>

/* How long a send waits for the peer to post a receive. */
static const uint64_t RECEIVER_NOT_READY_NS = 1000000000;

static bool is_within(uint64_t address, uint32_t length, const struct shared *shared) {
    return address >= shared->address && length <= shared->length &&
           address - shared->address <= shared->length - length;
}

static bool is_registered(const struct queue_pair *pair, const struct ibv_sge *piece) {
    return piece->lkey == pair->region->lkey && is_within(piece->addr, piece->length, pair->own);
}

/* Where an address of the peer's lies in this process. */
static char *in_peer(const struct queue_pair *pair, uint64_t address) {
    return (char *)(pair->peer + 1) + pair->peer->address % PAGE_BYTES + (address - pair->peer->address);
}

int post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *request, struct ibv_recv_wr **refused) {
    struct queue_pair *pair = (struct queue_pair *)verbs;
    for (; request; request = request->next) {
        *refused = request;
        if (verbs->state == IBV_QPS_RESET || request->num_sge != 1 || !is_registered(pair, request->sg_list))
            return EINVAL;
        if (pair->receives_posted - pair->receives_polled == pair->made_with.cap.max_recv_wr)
            return ENOMEM;
        struct receive *receive = &pair->own->receives[pair->receives_posted % QUEUE_DEPTH];
        receive->wr_id = request->wr_id;
        receive->address = request->sg_list->addr;
        receive->room = request->sg_list->length;
        atomic_store_explicit(&receive->posted, ++pair->receives_posted, memory_order_release);
    }
    return 0;
}

static struct receive *next_receive(struct queue_pair *pair) {
    struct receive *receive = &pair->peer->receives[pair->peer_receives_used % QUEUE_DEPTH];
    uint64_t deadline = 0;
    while (atomic_load_explicit(&receive->posted, memory_order_acquire) != pair->peer_receives_used + 1) {
        if (!deadline)
            deadline = now_ns() + RECEIVER_NOT_READY_NS;
        else if (now_ns() > deadline)
            return NULL;
        sched_yield();
    }
    return receive;
}

/* Uses up one of the peer's receives. A write with immediate data has no payload for it. */
static enum ibv_wc_status deliver(struct queue_pair *pair, const struct ibv_send_wr *request, struct ibv_sge piece) {
    struct receive *receive = next_receive(pair);
    if (!receive)
        return IBV_WC_RNR_RETRY_EXC_ERR;
    bool is_send = request->opcode == IBV_WR_SEND;
    if (is_send && piece.length > receive->room)
        return IBV_WC_REM_INV_REQ_ERR;
    if (is_send && piece.length)
        memcpy(in_peer(pair, receive->address), (void *)piece.addr, piece.length);
    receive->length = piece.length;
    receive->immediate = request->imm_data;
    receive->opcode = is_send ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM;
    atomic_store_explicit(&receive->completed, ++pair->peer_receives_used, memory_order_release);
    atomic_thread_fence(memory_order_seq_cst);
    if (atomic_load(&pair->peer->armed) && atomic_exchange(&pair->peer->armed, false))
        raise_event(pair->peer_channel);
    return IBV_WC_SUCCESS;
}

static enum ibv_wc_status carry_out(struct queue_pair *pair, const struct ibv_send_wr *request, struct ibv_sge piece) {
    if (pair->verbs.state == IBV_QPS_ERR)
        return IBV_WC_WR_FLUSH_ERR;
    if (piece.length && !(request->send_flags & IBV_SEND_INLINE) && !is_registered(pair, &piece))
        return IBV_WC_LOC_PROT_ERR;
    if (settings.delay_ns)
        spin(request->opcode == IBV_WR_RDMA_READ ? 2 * settings.delay_ns : settings.delay_ns);
    if (request->opcode == IBV_WR_SEND)
        return deliver(pair, request, piece);

    uint64_t remote = request->wr.rdma.remote_addr;
    uint32_t key = request->wr.rdma.rkey;
    bool is_relaxed = key == pair->peer->keys.relaxed;
    if (!key || !(is_relaxed || key == pair->peer->keys.strict) || !is_within(remote, piece.length, pair->peer))
        return IBV_WC_REM_ACCESS_ERR;
    pair->relaxed_accesses += is_relaxed;
    pair->strict_accesses += !is_relaxed;
    char *local = (char *)piece.addr;
    if (piece.length && request->opcode == IBV_WR_RDMA_READ) {
        memcpy(local, in_peer(pair, remote), piece.length);
        local[piece.length - 1] ^= settings.corrupts_reads;
    } else if (piece.length) {
        /* The last byte is the one that is polled, so it is stored last, and only once, which memcpy does not promise. */
        memcpy(in_peer(pair, remote), local, piece.length - 1);
        atomic_thread_fence(memory_order_release);
        *(volatile char *)in_peer(pair, remote + piece.length - 1) = local[piece.length - 1];
    }
    return request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM ? deliver(pair, request, piece) : IBV_WC_SUCCESS;
}

/* When a message of this length will have left at the set rate, behind those before it. */
static uint64_t occupy_wire(struct queue_pair *pair, uint32_t length) {
    if (settings.ns_per_byte == 0)
        return 0;
    uint64_t now = now_ns();
    uint64_t start = now > pair->wire_free_ns ? now : pair->wire_free_ns;
    return pair->wire_free_ns = start + (uint64_t)(length * settings.ns_per_byte);
}

static void complete(struct queue_pair *pair, struct send_completion completion) {
    struct completion_queue *queue = (struct completion_queue *)pair->verbs.send_cq;
    pair->completions[pair->completions_made++ % QUEUE_DEPTH] = completion;
    if (queue->armed) {
        queue->armed = false;
        raise_event(queue->verbs.channel->fd);
    }
}

static int post_one(struct queue_pair *pair, const struct ibv_send_wr *request) {
    enum ibv_wc_opcode opcode;
    switch (request->opcode) {
    case IBV_WR_SEND: opcode = IBV_WC_SEND; break;
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM: opcode = IBV_WC_RDMA_WRITE; break;
    case IBV_WR_RDMA_READ: opcode = IBV_WC_RDMA_READ; break;
    default: return EINVAL;
    }
    if (pair->verbs.state < IBV_QPS_RTS || request->num_sge > 1)
        return EINVAL;
    struct ibv_sge piece = request->num_sge ? *request->sg_list : (struct ibv_sge){0};
    /* mlx4 takes a piece of no bytes to mean 2 GiB, and bnxt_re misjudges the size of an empty request that is inlined. */
    bool is_inline = request->send_flags & IBV_SEND_INLINE;
    if (!piece.length && (request->num_sge || is_inline))
        return EINVAL;
    if (is_inline && (piece.length > pair->made_with.cap.max_inline_data || opcode == IBV_WC_RDMA_READ))
        return EINVAL;
    if (pair->sends_posted - pair->sends_freed == pair->made_with.cap.max_send_wr)
        return ENOMEM;
    pair->sends_posted++;
    if (piece.length > settings.longest_delivered)
        return 0;

    uint64_t due_ns = occupy_wire(pair, piece.length);
    enum ibv_wc_status status = carry_out(pair, request, piece);
    if (status != IBV_WC_SUCCESS)
        pair->verbs.state = IBV_QPS_ERR;
    if (status != IBV_WC_SUCCESS || request->send_flags & IBV_SEND_SIGNALED || pair->made_with.sq_sig_all)
        complete(pair, (struct send_completion){request->wr_id, due_ns, pair->sends_posted, opcode, status});
    return 0;
}

int post_send(struct ibv_qp *pair, struct ibv_send_wr *request, struct ibv_send_wr **refused) {
    for (; request; request = request->next) {
        int error = post_one((struct queue_pair *)pair, request);
        if (error) {
            *refused = request;
            return error;
        }
    }
    return 0;
}
