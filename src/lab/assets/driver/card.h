/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * The lab's card: a virtio network function with the control interfaces of a ConnectX port.
 * It is a model. Settings are checked and kept as mlx5 does it, but only a relay's act on traffic.
 */
#pragma once

#include <linux/auxiliary_bus.h>
#include <linux/ethtool.h>
#include <linux/netdevice.h>
#include <linux/pci.h>
#include <linux/virtio.h>
#include <net/dcbnl.h>
#include <net/devlink.h>

#define LAB_MAX_MTU 9978

/* Under PLAIN, Soft-RoCE is itself: its frames take the kernel's path like any others. */
enum model { PLAIN, CONNECTX3, CONNECTX5, CONNECTX7 };

enum counter {
	SYMBOL_ERRORS, UNCORRECTABLE, RX_PAUSE, TX_PAUSE, RX_PFC, TX_PFC,
	FIRST_PRIVATE, DISCARDS = FIRST_PRIVATE, PCI_READ_STALLS, PCI_WRITE_STALLS, PAUSE_STORMS,
	COUNTERS
};

struct wire_facts {
	u64 count[COUNTERS];
	/* What each frame that arrives adds to a counter. */
	u32 per_frame[COUNTERS];
	u64 by_priority[IEEE_8021QAZ_MAX_TCS];
	bool ignore_dscp;
	u8 down_state, down_substate;
	u8 eeprom[2 * ETH_MODULE_EEPROM_PAGE_LEN];
};

/* The settings of a physical port. A reload puts them back to their defaults, unless another function holds the port. */
struct port {
	struct ieee_ets ets;
	u8 pfc, dcbx;
	bool rx_pause, tx_pause;
	u32 fec, speed;
};

/* One PCI function. It is the private data of its devlink instance, and outlives a reload. */
struct card {
	struct virtio_device *vdev;
	struct pci_dev *pci;
	/* The function that the netdev says it belongs to. */
	struct pci_dev *parent;
	struct list_head list;
	/* The other function on its physical port, if there is one. Both then have the earlier one's settings. */
	struct card *twin;
	struct port *port, own_port;
	struct virtqueue *rx, *tx;
	spinlock_t tx_lock;
	struct napi_struct napi;
	struct delayed_work carrier;
	u64 frames_on_wire;
	struct wire_facts facts;
	u32 cnp_dscp, cnp_priority;
	char steering[8];
	char name[IFNAMSIZ];
	/* The bytes in the queue through which the card relays to this function, as of that time. */
	u64 relay_backlog, relay_ns;
	/* The Soft-RoCE device on its netdev, and whether that has a link to the PCI function. */
	struct ib_device *rdma;
	struct device rdma_parent;

	/* A reload destroys these. */
	struct net_device __rcu *netdev;
	struct auxiliary_device *auxiliary;
	struct devlink *nested;
	struct devlink_port devlink_port;
	struct devlink_health_reporter *tx_reporter;
};

static inline struct card *card_of(struct net_device *netdev)
{
	return *(struct card **)netdev_priv(netdev);
}

static inline struct port *port_of(struct net_device *netdev)
{
	return card_of(netdev)->port;
}

extern enum model model;
extern bool connectx3;
/* Guarded by the lock of the module's parameters. */
extern struct list_head cards;

struct flow_cls_offload;

void model_add(struct card *card);
bool roce_receive(struct sk_buff *skb);
bool is_roce(const u8 *frame, unsigned int length);
netdev_tx_t wire_send(struct sk_buff *skb, struct net_device *netdev);
void wire_relay(struct card *card, struct net_device *netdev, const u8 *header, const u8 *frame, unsigned int length);
int relay_add(struct net_device *netdev, struct flow_cls_offload *filter);
void relay_remove(struct net_device *netdev, unsigned long cookie);
bool relay_receive(struct net_device *netdev, const u8 *frame, unsigned int length);
int tags_init(void);
void tags_apply(struct net_device *netdev, u8 *frame, unsigned int length);
int rdma_init(void);
void rdma_follow_model(struct card *card);
bool qos_trusts_dscp(struct net_device *netdev);
int port_create(struct card *card);
void port_destroy(struct card *card);
void qos_init(struct net_device *netdev);
void qos_forget(struct net_device *netdev);
struct card *card_alloc(struct pci_dev *pci);
int card_register(struct card *card);
int connectx3_register(struct card *card);
void connectx3_adapt(struct net_device *netdev);
void offload_init(struct net_device *netdev);
int offload_setup(struct net_device *netdev, enum tc_setup_type type, void *data);
void facts_init(struct card *card);
void facts_count(struct card *card, struct net_device *netdev, const u8 *frame, unsigned int length);
int facts_stats_size(struct net_device *netdev, int set);
void facts_stats_names(struct net_device *netdev, u32 set, u8 *text);
void facts_stats(struct net_device *netdev, struct ethtool_stats *request, u64 *values);
void facts_symbol_stats(struct net_device *netdev, struct ethtool_eth_phy_stats *stats);
void facts_fec_stats(struct net_device *netdev, struct ethtool_fec_stats *stats);
void facts_pause_stats(struct net_device *netdev, struct ethtool_pause_stats *stats);
int facts_down_reason(struct net_device *netdev, struct ethtool_link_ext_state_info *reason);
int facts_eeprom(struct net_device *netdev, const struct ethtool_module_eeprom *request, struct netlink_ext_ack *ack);
