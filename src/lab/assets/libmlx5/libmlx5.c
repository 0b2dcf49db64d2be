// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * A stand-in for libmlx5, with the calls that make a rule in the RDMA transmit table. Its types are rdma-core's, and it
 * finds each field by the kernel's mlx5_ifc.h. It knows one rule: set the EtherType of IPv4 for one address.
 * Anything else is invalid, so a field in the wrong place fails.
 */
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <infiniband/mlx5dv.h>

#include "layouts.h"
#include "tags.h"

struct mlx5dv_flow_matcher {
	int ifindex;
	int flows;
};

struct action {
	struct ibv_flow_action verbs;
	uint16_t ethertype;
	int flows;
};

struct flow {
	struct ibv_flow verbs;
	struct mlx5dv_flow_matcher *matcher;
	struct action *action;
	int file;
};

/* The device's fields are big-endian, and their bits count from the top. */
static uint32_t get(const void *buffer, struct field field)
{
	const uint8_t *bytes = buffer;
	uint32_t value = 0;

	for (size_t bit = field.first; bit < field.first + field.bits; bit++)
		value = value << 1 | (bytes[bit / 8] >> (7 - bit % 8) & 1);
	return value;
}

static size_t count_ones(const void *buffer, size_t size)
{
	const uint8_t *bytes = buffer;
	size_t ones = 0;

	for (size_t at = 0; at < size; at++)
		ones += __builtin_popcount(bytes[at]);
	return ones;
}

/* Whether a match has these two values, and nothing else. */
static bool is_only(const struct mlx5dv_flow_match_parameters *match, uint32_t ethertype, uint32_t destination)
{
	size_t ones = __builtin_popcount(ethertype) + __builtin_popcount(destination);

	return match->match_sz >= outer_bytes && match->match_sz <= match_bytes &&
	       get(match->match_buf, match_ethertype) == ethertype &&
	       get(match->match_buf, match_destination) == destination &&
	       count_ones(match->match_buf, match->match_sz) == ones;
}

static void *fail(int error)
{
	errno = error;
	return NULL;
}

static int destroy_flow(struct ibv_flow *verbs)
{
	struct flow *flow = (struct flow *)verbs;

	if (write(flow->file, "", 1) < 0)
		return errno;
	close(flow->file);
	flow->matcher->flows--;
	flow->action->flows--;
	free(flow);
	return 0;
}

static int destroy_action(struct ibv_flow_action *verbs)
{
	if (((struct action *)verbs)->flows)
		return EBUSY;
	free(verbs);
	return 0;
}

/* ibv_destroy_flow and ibv_destroy_flow_action are inline, and call the provider through their object's context. */
static struct verbs_context provider = {
	.sz = sizeof(provider),
	.ibv_destroy_flow = destroy_flow,
	.destroy_flow_action = destroy_action,
	.context.abi_compat = __VERBS_ABI_IS_EXTENDED,
};

/* The index of the netdev that a Soft-RoCE device is on, or 0. */
static int netdev_of(struct ibv_context *context)
{
	char path[IBV_SYSFS_PATH_MAX + sizeof("/parent")], name[IF_NAMESIZE + 1] = "";
	FILE *file;

	snprintf(path, sizeof(path), "%s/parent", context->device->ibdev_path);
	file = fopen(path, "r");
	if (!file)
		return 0;
	if (fgets(name, sizeof(name), file))
		name[strcspn(name, "\n")] = 0;
	fclose(file);
	return if_nametoindex(name);
}

struct mlx5dv_flow_matcher *mlx5dv_create_flow_matcher(struct ibv_context *context,
						       struct mlx5dv_flow_matcher_attr *attributes)
{
	struct mlx5dv_flow_matcher *matcher;

	if (attributes->type != IBV_FLOW_ATTR_NORMAL || attributes->flags || attributes->priority ||
	    attributes->match_criteria_enable != outer_headers ||
	    attributes->comp_mask != MLX5DV_FLOW_MATCHER_MASK_FT_TYPE ||
	    attributes->ft_type != MLX5DV_FLOW_TABLE_TYPE_RDMA_TX || !is_only(attributes->match_mask, 0xffff, 0xffffffff))
		return fail(EINVAL);
	matcher = calloc(1, sizeof(*matcher));
	if (matcher)
		matcher->ifindex = netdev_of(context);
	return matcher;
}

int mlx5dv_destroy_flow_matcher(struct mlx5dv_flow_matcher *matcher)
{
	if (matcher->flows)
		return EBUSY;
	free(matcher);
	return 0;
}

struct ibv_flow_action *mlx5dv_create_flow_action_modify_header(struct ibv_context *context, size_t size,
								uint64_t actions[], enum mlx5dv_flow_table_type table)
{
	struct action *action;

	if (size != action_bytes || table != MLX5DV_FLOW_TABLE_TYPE_RDMA_TX || get(actions, action_type) != type_set ||
	    get(actions, action_field) != field_ethertype || get(actions, action_offset) != 0 ||
	    get(actions, action_length) != 16 || get(actions, action_data) > 0xffff)
		return fail(EINVAL);
	action = calloc(1, sizeof(*action));
	if (!action)
		return NULL;
	action->verbs.context = &provider.context;
	action->ethertype = get(actions, action_data);
	return &action->verbs;
}

/* Gives the card's driver a rule, and returns the file that holds it. */
static int give(const struct tag_rule *rule)
{
	int file = open("/dev/" TAGS_DEVICE, O_WRONLY | O_CLOEXEC), error;

	if (file < 0 || write(file, rule, sizeof(*rule)) >= 0)
		return file;
	error = errno;
	close(file);
	errno = error;
	return -1;
}

struct ibv_flow *mlx5dv_create_flow(struct mlx5dv_flow_matcher *matcher, struct mlx5dv_flow_match_parameters *value,
				    size_t count, struct mlx5dv_flow_action_attr actions[])
{
	struct tag_rule rule = { .ifindex = matcher->ifindex };
	struct flow made = { .verbs.context = &provider.context, .matcher = matcher }, *flow;
	uint32_t destination = get(value->match_buf, match_destination);

	if (count != 1 || actions[0].type != MLX5DV_FLOW_ACTION_IBV_FLOW_ACTION || !is_only(value, 0x0800, destination))
		return fail(EINVAL);
	made.action = (struct action *)actions[0].action;
	rule.destination = htobe32(destination);
	rule.ethertype = htobe16(made.action->ethertype);
	made.file = give(&rule);
	flow = made.file < 0 ? NULL : malloc(sizeof(*flow));
	if (!flow)
		return NULL;
	*flow = made;
	matcher->flows++;
	made.action->flows++;
	return &flow->verbs;
}
