/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * The lab's card: a virtio network function with the control interfaces of a ConnectX port.
 * It is a model. Settings are checked and kept as mlx5 does it, but none shapes traffic.
 */
#pragma once

#include <linux/auxiliary_bus.h>
#include <linux/netdevice.h>
#include <linux/pci.h>
#include <linux/virtio.h>
#include <net/dcbnl.h>
#include <net/devlink.h>

#define LAB_MAX_MTU 9978

/* One PCI function. It is the private data of its devlink instance, and outlives a reload. */
struct card {
	struct virtio_device *vdev;
	struct pci_dev *pci;
	struct virtqueue *rx, *tx;
	spinlock_t tx_lock;
	struct napi_struct napi;
	struct delayed_work carrier;
	u64 frames_on_wire;
	u32 cnp_dscp, cnp_priority;
	char steering[8];
	char name[IFNAMSIZ];

	/* A reload destroys these. */
	struct net_device __rcu *netdev;
	struct auxiliary_device *auxiliary;
	struct devlink *nested;
	struct devlink_port devlink_port;
	struct devlink_health_reporter *tx_reporter;
};

/* The private data of a netdev, and so back at its defaults after a reload. */
struct port {
	struct card *card;
	struct ieee_ets ets;
	u8 pfc, dcbx;
	bool rx_pause, tx_pause;
	u32 fec, speed;
};

static inline struct port *port_of(struct net_device *netdev)
{
	return netdev_priv(netdev);
}

netdev_tx_t wire_send(struct sk_buff *skb, struct net_device *netdev);
int port_create(struct card *card);
void port_destroy(struct card *card);
void qos_init(struct net_device *netdev);
void qos_forget(struct net_device *netdev);
struct card *card_alloc(struct pci_dev *pci);
int card_register(struct card *card);
