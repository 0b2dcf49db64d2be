// SPDX-License-Identifier: MIT OR GPL-2.0
/* The netdev. As under mlx5, its devlink port is on a nested instance of an auxiliary device. */
#include <linux/etherdevice.h>
#include <linux/if_arp.h>
#include <linux/module.h>
#include <linux/rtnetlink.h>
#include <linux/virtio_config.h>
#include <linux/virtio_net.h>

#include "card.h"

static bool one_cage;
module_param(one_cage, bool, 0644);
MODULE_PARM_DESC(one_cage, "From the next reload, both functions say that they are port 0");

static bool infiniband;
module_param(infiniband, bool, 0444);
MODULE_PARM_DESC(infiniband, "The ports look like those of a VPI card in InfiniBand mode");

static char *ports[16];
static int port_count;
module_param_array(ports, charp, &port_count, 0444);
MODULE_PARM_DESC(ports, "MAC=NAME for each port");

static const struct net_device_ops netdev_ops = { .ndo_start_xmit = wire_send, .ndo_setup_tc = offload_setup };
static const struct devlink_ops nested_ops;
static const struct devlink_health_reporter_ops tx_reporter_ops = { .name = "tx" };

static void release(struct device *device)
{
	kfree(to_auxiliary_dev(device));
}

static void find_name(struct card *card, const u8 *mac)
{
	char key[3 * ETH_ALEN + 1];
	int length = snprintf(key, sizeof(key), "%pM=", mac);

	for (int index = 0; index < port_count; index++)
		if (!strncmp(ports[index], key, length))
			strscpy(card->name, ports[index] + length);
}

static int nest(struct card *card)
{
	unsigned int function = PCI_FUNC(card->pci->devfn);
	struct devlink_port_attrs attributes = {
		.flavour = DEVLINK_PORT_FLAVOUR_PHYSICAL,
		.phys.port_number = one_cage ? 0 : function,
		.switch_id = { .id = { card->pci->bus->number, PCI_SLOT(card->pci->devfn) }, .id_len = 2 },
	};
	struct auxiliary_device *auxiliary = kzalloc(sizeof(*auxiliary), GFP_KERNEL);
	int error;

	if (!auxiliary)
		return -ENOMEM;
	/* Both slots are one card. */
	if (model == CONNECTX7)
		attributes.switch_id = (struct netdev_phys_item_id){ .id = { 0xc7 }, .id_len = 1 };
	auxiliary->name = "eth";
	auxiliary->id = card->vdev->index;
	auxiliary->dev.parent = &card->pci->dev;
	auxiliary->dev.release = release;
	error = auxiliary_device_init(auxiliary) ?: auxiliary_device_add(auxiliary);
	if (error)
		return error;
	card->auxiliary = auxiliary;
	card->nested = devlink_alloc(&nested_ops, 0, &auxiliary->dev);
	if (!card->nested)
		return -ENOMEM;
	error = devl_nested_devlink_set(priv_to_devlink(card), card->nested);
	if (error)
		return error;
	devlink_register(card->nested);

	memset(&card->devlink_port, 0, sizeof(card->devlink_port));
	devlink_port_attrs_set(&card->devlink_port, &attributes);
	error = devlink_port_register(card->nested, &card->devlink_port, (function << 16) | 0xffff);
	if (error)
		return error;
	card->tx_reporter = devlink_port_health_reporter_create(&card->devlink_port, &tx_reporter_ops, 0, NULL);
	return PTR_ERR_OR_ZERO(card->tx_reporter);
}

int port_create(struct card *card)
{
	struct net_device *netdev;
	u8 mac[ETH_ALEN];
	int error;

	virtio_cread_bytes(card->vdev, offsetof(struct virtio_net_config, mac), mac, ETH_ALEN);
	find_name(card, mac);
	netdev = alloc_netdev(sizeof(card), infiniband ? "ib%d" : card->name, NET_NAME_PREDICTABLE, ether_setup);
	if (!netdev)
		return -ENOMEM;
	error = connectx3 ? 0 : nest(card);
	if (error)
		return error;
	*(struct card **)netdev_priv(netdev) = card;
	eth_hw_addr_set(netdev, mac);
	netdev->netdev_ops = &netdev_ops;
	netdev->max_mtu = LAB_MAX_MTU;
	if (infiniband)
		netdev->type = ARPHRD_INFINIBAND;
	qos_init(netdev);
	if (connectx3)
		connectx3_adapt(netdev);
	else
		offload_init(netdev);
	SET_NETDEV_DEV(netdev, &card->parent->dev);
	SET_NETDEV_DEVLINK_PORT(netdev, &card->devlink_port);
	netif_carrier_off(netdev);
	rcu_assign_pointer(card->netdev, netdev);
	error = register_netdev(netdev);
	schedule_delayed_work(&card->carrier, 0);
	return error;
}

void port_destroy(struct card *card)
{
	struct net_device *netdev;

	rtnl_lock();
	netdev = rcu_replace_pointer_rtnl(card->netdev, NULL);
	qos_forget(netdev);
	rtnl_unlock();
	/* Soft-RoCE takes its device away when it sees this. */
	unregister_netdev(netdev);
	free_netdev(netdev);
	devlink_health_reporter_destroy(card->tx_reporter);
	devlink_port_unregister(&card->devlink_port);
	devlink_unregister(card->nested);
	devlink_free(card->nested);
	auxiliary_device_delete(card->auxiliary);
	auxiliary_device_uninit(card->auxiliary);
}
