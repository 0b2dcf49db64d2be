// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * A card's RDMA device sits below its PCI function in sysfs, by which UCX tells two apart. Soft-RoCE's does not, so it
 * is moved there. A device stands between, or libibverbs would try mlx5's provider on it.
 */
#include <linux/module.h>
#include <rdma/ib_verbs.h>

#include "card.h"

static struct device *below_function(struct card *card)
{
	if (!card->rdma_parent.parent) {
		card->rdma_parent.parent = &card->parent->dev;
		card->rdma_parent.init_name = "rdma";
		WARN_ON(device_register(&card->rdma_parent));
	}
	return &card->rdma_parent;
}

/* The caller has the lock of the module's parameters. */
void rdma_follow_model(struct card *card)
{
	struct device *parent = model == PLAIN ? NULL : below_function(card);

	if (card->rdma && card->rdma->dev.parent != parent)
		WARN_ON(device_move(&card->rdma->dev, parent, DPM_ORDER_NONE));
}

static bool is_on(struct ib_device *device, struct card *card)
{
	struct ib_device *found = NULL;
	struct net_device *netdev;

	rcu_read_lock();
	netdev = rcu_dereference(card->netdev);
	if (netdev)
		found = ib_device_get_by_netdev(netdev, RDMA_DRIVER_RXE);
	rcu_read_unlock();
	if (found)
		ib_device_put(found);
	return found == device;
}

static int add(struct ib_device *device)
{
	struct card *card;

	kernel_param_lock(THIS_MODULE);
	list_for_each_entry(card, &cards, list) {
		if (is_on(device, card)) {
			card->rdma = device;
			rdma_follow_model(card);
		}
	}
	kernel_param_unlock(THIS_MODULE);
	return 0;
}

static void remove(struct ib_device *device, void *data)
{
	struct card *card;

	kernel_param_lock(THIS_MODULE);
	list_for_each_entry(card, &cards, list)
		if (card->rdma == device)
			card->rdma = NULL;
	kernel_param_unlock(THIS_MODULE);
}

static struct ib_client client = { .name = KBUILD_MODNAME, .add = add, .remove = remove, .no_kverbs_req = true };

int rdma_init(void)
{
	return ib_register_client(&client);
}
