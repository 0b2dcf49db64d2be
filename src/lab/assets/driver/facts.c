// SPDX-License-Identifier: MIT OR GPL-2.0
/* What a port tells of its wire: counters, the cable's EEPROM, and why the link is down. Faults are set in debugfs. */
#include <linux/debugfs.h>
#include <linux/ip.h>

#include "card.h"

/* From FIRST_PRIVATE on, these are mlx5's names in `ethtool -S`. */
static const char *const names[COUNTERS] = {
	[SYMBOL_ERRORS] = "symbol_errors",
	[UNCORRECTABLE] = "uncorrectable_blocks",
	[RX_PAUSE] = "rx_pause_frames",
	[TX_PAUSE] = "tx_pause_frames",
	[RX_PFC] = "rx_pfc_frames",
	[TX_PFC] = "tx_pfc_frames",
	[DISCARDS] = "rx_discards_phy",
	[PCI_READ_STALLS] = "outbound_pci_stalled_rd_events",
	[PCI_WRITE_STALLS] = "outbound_pci_stalled_wr_events",
	[PAUSE_STORMS] = "tx_pause_storm_error_events",
};

void facts_count(struct card *card, struct net_device *netdev, const u8 *frame, unsigned int length)
{
	struct wire_facts *facts = &card->facts;
	struct dcb_app app = { .selector = IEEE_8021QAZ_APP_SEL_DSCP };
	u8 priorities = 0;

	if (length >= ETH_HLEN + sizeof(struct iphdr) && ((struct ethhdr *)frame)->h_proto == htons(ETH_P_IP) &&
	    !facts->ignore_dscp) {
		app.protocol = ((struct iphdr *)(frame + ETH_HLEN))->tos >> 2;
		priorities = dcb_ieee_getapp_mask(netdev, &app);
	}
	facts->by_priority[priorities ? __ffs(priorities) : 0]++;
	for (int counter = 0; counter < COUNTERS; counter++)
		facts->count[counter] += facts->per_frame[counter];
}

static struct wire_facts *facts_of(struct net_device *netdev)
{
	return &card_of(netdev)->facts;
}

int facts_stats_size(struct net_device *netdev, int set)
{
	return set == ETH_SS_STATS ? COUNTERS - FIRST_PRIVATE + IEEE_8021QAZ_MAX_TCS : -EOPNOTSUPP;
}

void facts_stats_names(struct net_device *netdev, u32 set, u8 *text)
{
	for (int counter = FIRST_PRIVATE; counter < COUNTERS; counter++)
		ethtool_puts(&text, names[counter]);
	for (int priority = 0; priority < IEEE_8021QAZ_MAX_TCS; priority++)
		ethtool_sprintf(&text, "rx_prio%d_packets", priority);
}

void facts_stats(struct net_device *netdev, struct ethtool_stats *request, u64 *values)
{
	struct wire_facts *facts = facts_of(netdev);

	for (int counter = FIRST_PRIVATE; counter < COUNTERS; counter++)
		*values++ = facts->count[counter];
	memcpy(values, facts->by_priority, sizeof(facts->by_priority));
}

void facts_symbol_stats(struct net_device *netdev, struct ethtool_eth_phy_stats *stats)
{
	stats->SymbolErrorDuringCarrier = facts_of(netdev)->count[SYMBOL_ERRORS];
}

void facts_fec_stats(struct net_device *netdev, struct ethtool_fec_stats *stats)
{
	stats->corrected_blocks.total = card_of(netdev)->frames_on_wire;
	stats->uncorrectable_blocks.total = facts_of(netdev)->count[UNCORRECTABLE];
}

void facts_pause_stats(struct net_device *netdev, struct ethtool_pause_stats *stats)
{
	stats->rx_pause_frames = facts_of(netdev)->count[RX_PAUSE];
	stats->tx_pause_frames = facts_of(netdev)->count[TX_PAUSE];
}

int facts_down_reason(struct net_device *netdev, struct ethtool_link_ext_state_info *reason)
{
	if (netif_carrier_ok(netdev))
		return -ENODATA;
	reason->link_ext_state = facts_of(netdev)->down_state;
	reason->__link_ext_substate = facts_of(netdev)->down_substate;
	return 0;
}

int facts_eeprom(struct net_device *netdev, const struct ethtool_module_eeprom *request, struct netlink_ext_ack *ack)
{
	struct wire_facts *facts = facts_of(netdev);

	if (request->page || request->i2c_address != 0x50)
		return -EINVAL;
	if (!netif_carrier_ok(netdev) && facts->down_state == ETHTOOL_LINK_EXT_STATE_NO_CABLE)
		return -EIO;
	memcpy(request->data, facts->eeprom + request->offset, request->length);
	return request->length;
}

/* A passive 200G QSFP56 cable, as SFF-8636 lays it out. A guest cannot know which cable it has, so all are alike. */
static void fill_eeprom(u8 *page)
{
	page[0] = page[128] = 0x11;
	page[2] = 0x04; /* It has no other page. */
	page[130] = 0x23; /* No separable connector. */
	page[131] = 0x80; /* See byte 192. */
	page[140] = 0xff; /* See byte 222. */
	page[147] = 0xa0; /* Copper. */
	page[192] = 0x40;
	page[222] = 106;
	memcpy(page + 148, "HOPRING LAB     ", 16);
	memcpy(page + 168, "MODEL-200G      ", 16);
	memcpy(page + 196, "LAB0000001      ", 16);
}

static ssize_t write_eeprom(struct file *file, const char __user *bytes, size_t length, loff_t *offset)
{
	struct wire_facts *facts = file->private_data;

	return simple_write_to_buffer(facts->eeprom, sizeof(facts->eeprom), offset, bytes, length) ?: -ENOSPC;
}

static const struct file_operations eeprom_ops = { .open = simple_open, .write = write_eeprom, .llseek = default_llseek };

void facts_init(struct card *card)
{
	struct wire_facts *facts = &card->facts;
	struct dentry *root = debugfs_lookup(KBUILD_MODNAME, NULL) ?: debugfs_create_dir(KBUILD_MODNAME, NULL);
	struct dentry *folder = debugfs_create_dir(pci_name(card->pci), root);
	struct dentry *count = debugfs_create_dir("count", folder);
	struct dentry *per_frame = debugfs_create_dir("per_frame", folder);

	fill_eeprom(facts->eeprom);
	facts->down_state = ETHTOOL_LINK_EXT_STATE_NO_CABLE;
	debugfs_create_file("eeprom", 0200, folder, facts, &eeprom_ops);
	debugfs_create_u8("down_state", 0600, folder, &facts->down_state);
	debugfs_create_u8("down_substate", 0600, folder, &facts->down_substate);
	debugfs_create_bool("ignore_dscp", 0600, folder, &facts->ignore_dscp);
	for (int counter = 0; counter < COUNTERS; counter++) {
		debugfs_create_u64(names[counter], 0600, count, &facts->count[counter]);
		debugfs_create_u32(names[counter], 0600, per_frame, &facts->per_frame[counter]);
	}
}
