/* Completion queues, and their channels, which are named pipes. */
#include "shm_verbs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context) {
    uint32_t number = fresh_number();
    if (!number || mkfifo(path_of("channel", number), 0600))
        return NULL;
    int pipe = open(path_of("channel", number), O_RDWR | O_CLOEXEC);
    struct channel *channel = pipe < 0 ? NULL : malloc(sizeof *channel);
    if (!channel)
        return NULL;
    *channel = (struct channel){.verbs = {.context = context, .fd = pipe}, .number = number};
    return &channel->verbs;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *verbs) {
    struct channel *channel = (struct channel *)verbs;
    if (channel->queue)
        return EBUSY;
    unlink(path_of("channel", channel->number));
    close(verbs->fd);
    free(channel);
    return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int depth, void *tag, struct ibv_comp_channel *events,
                             int vector) {
    struct channel *channel = (struct channel *)events;
    if (channel && channel->queue)
        return fail(EOPNOTSUPP);
    struct completion_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return NULL;
    queue->verbs = (struct ibv_cq){.context = context, .channel = events, .cq_context = tag, .cqe = depth};
    if (channel)
        channel->queue = &queue->verbs;
    return &queue->verbs;
}

int ibv_destroy_cq(struct ibv_cq *verbs) {
    struct completion_queue *queue = (struct completion_queue *)verbs;
    if (queue->sender || queue->receiver)
        return EBUSY;
    if (verbs->channel)
        ((struct channel *)verbs->channel)->queue = NULL;
    free(queue);
    return 0;
}

static bool poll_send(struct queue_pair *pair, struct ibv_wc *completion) {
    if (pair->completions_polled == pair->completions_made)
        return false;
    const struct send_completion *next = &pair->completions[pair->completions_polled % QUEUE_DEPTH];
    if (next->due_ns && now_ns() < next->due_ns)
        return false;
    *completion = (struct ibv_wc){next->wr_id, next->status, next->opcode, .qp_num = pair->verbs.qp_num};
    pair->sends_freed = next->sends;
    pair->completions_polled++;
    return true;
}

static bool poll_receive(struct queue_pair *pair, struct ibv_wc *completion) {
    struct receive *next = &pair->own->receives[pair->receives_polled % QUEUE_DEPTH];
    if (atomic_load_explicit(&next->completed, memory_order_acquire) != pair->receives_polled + 1)
        return false;
    *completion = (struct ibv_wc){
        .wr_id = next->wr_id,
        .opcode = next->opcode,
        .byte_len = next->length,
        .imm_data = next->immediate,
        .qp_num = pair->verbs.qp_num,
        .wc_flags = next->opcode == IBV_WC_RECV_RDMA_WITH_IMM ? IBV_WC_WITH_IMM : 0,
    };
    pair->receives_polled++;
    return true;
}

int poll_cq(struct ibv_cq *verbs, int most, struct ibv_wc *completions) {
    struct completion_queue *queue = (struct completion_queue *)verbs;
    int count = 0;
    while (count < most && queue->sender && poll_send(queue->sender, &completions[count]))
        count++;
    while (count < most && queue->receiver && poll_receive(queue->receiver, &completions[count]))
        count++;
    return count;
}

void raise_event(int channel) {
    if (write(channel, "", 1) != 1)
        abort();
}

int req_notify_cq(struct ibv_cq *verbs, int solicited_only) {
    struct completion_queue *queue = (struct completion_queue *)verbs;
    if (!verbs->channel || solicited_only)
        return EOPNOTSUPP;
    /* No timer runs for a completion that is not yet due, so its event comes early, and again at each request. */
    if (queue->sender && queue->sender->completions_polled != queue->sender->completions_made) {
        raise_event(verbs->channel->fd);
        return 0;
    }
    queue->armed = true;
    if (queue->receiver)
        atomic_store(&queue->receiver->own->armed, true);
    /* With the fence in `deliver`, either the sender sees the request or the next poll sees the message. */
    atomic_thread_fence(memory_order_seq_cst);
    return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **queue, void **tag) {
    char event;
    if (read(channel->fd, &event, 1) != 1)
        return -1;
    *queue = ((struct channel *)channel)->queue;
    *tag = (*queue)->cq_context;
    return 0;
}

void ibv_ack_cq_events(struct ibv_cq *queue, unsigned count) {}
