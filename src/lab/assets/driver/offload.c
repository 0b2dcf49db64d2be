// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * tc offload. A ConnectX-7 takes any priority, and the others are mlx5 cards without ignore_flow_level.
 * Only a relay's filters are run. The rest are taken or refused.
 */
#include <linux/module.h>
#include <net/pkt_cls.h>

#include "card.h"

static bool offload;
module_param(offload, bool, 0644);
MODULE_PARM_DESC(offload, "From the next reload, the ports have hw-tc-offload, as a connectx7 always has");

static int last_priority = 1;
module_param(last_priority, int, 0644);
MODULE_PARM_DESC(last_priority, "Filters of a later priority are refused");

static LIST_HEAD(blocks);

static int take_filter(enum tc_setup_type type, void *data, void *netdev)
{
	struct flow_cls_offload *filter = data;

	if (type != TC_SETUP_CLSFLOWER)
		return -EOPNOTSUPP;
	if (filter->command == FLOW_CLS_DESTROY)
		relay_remove(netdev, filter->cookie);
	if (filter->command != FLOW_CLS_REPLACE)
		return 0;
	if (!tc_can_offload(netdev) || (model != CONNECTX7 && filter->common.prio > last_priority))
		return -EOPNOTSUPP;
	return relay_add(netdev, filter);
}

int offload_setup(struct net_device *netdev, enum tc_setup_type type, void *data)
{
	if (type != TC_SETUP_BLOCK || !(netdev->hw_features & NETIF_F_HW_TC))
		return -EOPNOTSUPP;
	return flow_block_cb_setup_simple(data, &blocks, take_filter, netdev, netdev, true);
}

void offload_init(struct net_device *netdev)
{
	if (offload || model == CONNECTX7)
		netdev->hw_features |= NETIF_F_HW_TC;
}
